"""Formats of which a file is one document, and whose text has to be extracted."""
