"""`--budget`: measure the machine, choose the settings, and keep the run on time."""
