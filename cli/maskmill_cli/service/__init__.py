"""The commands that run the service, and those that use it."""
