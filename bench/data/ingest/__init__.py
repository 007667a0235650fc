"""Reading users' files, and the layouts in which the field keeps its data."""
