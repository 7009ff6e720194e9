"""The stages of `clean`, as plain functions. `steps.py` has their order, and any of them may run twice at once."""
