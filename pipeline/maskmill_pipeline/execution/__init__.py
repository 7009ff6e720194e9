"""Running the stages: the Beam graph, its runners, their process, and resuming."""
