"""Models and optimizers to files and back, and all else that a run writes."""
