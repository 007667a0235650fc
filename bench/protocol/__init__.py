"""From a log to a chronological split, and to each task's queries and targets."""
