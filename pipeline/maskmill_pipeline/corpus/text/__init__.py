"""Kernels that normalise text or DNA, find its sentences, and cut its documents into pieces."""
