"""Jobs, their processes, and the store of their results."""
