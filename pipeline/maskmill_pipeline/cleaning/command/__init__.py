"""What `clean` does in the command's own process, before and after the pipeline."""
