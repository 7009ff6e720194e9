"""The commands that train, export and judge models."""
