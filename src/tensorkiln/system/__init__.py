"""What tensorkiln asks of the operating system. A warm start passes through here, so imports stay light."""
