"""The figures that a run reports, as it goes and at its end."""
