"""From a command's settings to a run that is ready for its next step."""
