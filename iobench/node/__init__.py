"""Runs on every node: turns a configuration into a Plan, and the engine's counts into a run."""
