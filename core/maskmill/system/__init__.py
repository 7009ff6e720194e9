"""This machine and its processes: cores, memory, environment variables, scratch folders and child processes."""
