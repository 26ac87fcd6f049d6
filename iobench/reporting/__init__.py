"""A Result for people. Nothing here looks at the machine."""
