"""Facts and counters of this machine."""
