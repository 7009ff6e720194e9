"""Tokenizers: loading them from users' files, storing them with a dataset, and showing their tokens."""
