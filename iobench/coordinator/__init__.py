"""Runs on the first node: lays out the data, runs each configuration on all nodes, and merges."""
