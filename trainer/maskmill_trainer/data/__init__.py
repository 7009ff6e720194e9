"""From a dataset's shards to the batch of any step."""
