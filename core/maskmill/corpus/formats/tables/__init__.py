"""CSV and TSV: their rows, their shape, and the reader that uses both."""
