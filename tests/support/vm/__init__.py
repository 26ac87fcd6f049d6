"""The virtual machine of the lab."""
