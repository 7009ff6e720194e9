"""`compare`: several models on the same hidden words of raw text."""
