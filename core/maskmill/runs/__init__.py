"""Training runs as they are stored: the folder, its checkpoints, its scores and its mix of datasets."""
