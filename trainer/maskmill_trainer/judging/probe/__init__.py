"""Scoring encoders on a labelled task: frozen under a linear model, or fine-tuned."""
