"""Byte-level BPE as kernels."""
