"""Files and built-in datasets, read into one immutable check-in log."""
