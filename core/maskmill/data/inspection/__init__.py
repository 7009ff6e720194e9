"""Looking into a dataset, for `verify` and `inspect`: its faults, its weaknesses, and its examples as text."""
