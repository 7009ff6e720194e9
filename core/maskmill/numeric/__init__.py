"""Ragged arrays, random draws, and how kernels are compiled."""
