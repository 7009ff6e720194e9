"""What the routes share of HTTP: who is calling, limits on bodies, refusals, and files in and out."""
