"""The commands that make and show datasets."""
