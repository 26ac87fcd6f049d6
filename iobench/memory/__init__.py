"""The buffers that bytes land in, or start from."""
