"""Folders, files and block devices."""
