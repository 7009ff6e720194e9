"""The stages of `prepare`, in order: `scan`, `plan`, `exchange`, `build` and `commit`.

Each is plain functions that take only their own settings. `steps` hands those out, and is what the graph calls.
"""
