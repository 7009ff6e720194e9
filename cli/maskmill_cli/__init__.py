"""The `maskmill` command: flags in, specs to the pipeline and the trainer, results out."""
