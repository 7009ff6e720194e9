"""BERT's WordPiece as kernels."""
