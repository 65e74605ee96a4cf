"""What the user writes: the models of the stack format, and the reading of it."""
