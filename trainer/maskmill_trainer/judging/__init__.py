"""Measuring a model: on held-out data, by its guesses, and for divergence."""
