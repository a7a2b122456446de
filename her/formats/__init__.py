"""Files: checkpoints, run folders, datasets and exported policies."""
