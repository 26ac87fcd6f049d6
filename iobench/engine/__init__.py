"""The C engine, as Python sees it: a Plan goes in, and counts come out."""
