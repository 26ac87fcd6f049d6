"""Turns a Spec into Plans, runs them, and records what came of each."""
