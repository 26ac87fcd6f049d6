"""The control plane of storage: resolving targets, listing them, owning and removing data."""
