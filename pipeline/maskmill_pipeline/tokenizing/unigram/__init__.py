"""SentencePiece's Unigram as kernels."""
