"""`run` and `demo`: from text to a model in one command."""
