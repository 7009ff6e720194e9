"""Datasets: the manifest, the shards, masking, and the checks that a dataset is whole."""
