"""What the service does by itself, between requests."""
