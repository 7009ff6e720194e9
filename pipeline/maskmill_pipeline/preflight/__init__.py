"""The checks and the forecast that come before the pipeline starts, all made on a sample."""
