"""A worker: it claims jobs, runs each as a child process, and needs nothing of the service but its address."""
