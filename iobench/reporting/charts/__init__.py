"""Charts: what they show is plain data, and only `drawing` needs Matplotlib."""
