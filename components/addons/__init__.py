"""What is installed into a cluster, a file each."""
