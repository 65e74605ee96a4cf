"""What pulumi-command runs. Each step observes, decides, acts and verifies, so running it twice is safe."""
