"""Puts a result and its analysis into a document, which each format renders."""
