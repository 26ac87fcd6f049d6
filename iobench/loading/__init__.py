"""Reading files and objects into a caller's own arrays."""
