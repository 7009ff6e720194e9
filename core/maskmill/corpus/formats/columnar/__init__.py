"""Parquet and Arrow. Text goes from their buffers to the kernels without becoming Python strings."""
