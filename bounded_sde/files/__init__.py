"""Artifacts, their store, and users' own files."""
