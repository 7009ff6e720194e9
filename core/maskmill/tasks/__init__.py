"""Labelled tasks, on which `probe` scores a model: reading their files, and dividing their rows."""
