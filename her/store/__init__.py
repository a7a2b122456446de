"""Stored files: run folders, checkpoints, datasets, exported policies and migrations."""
