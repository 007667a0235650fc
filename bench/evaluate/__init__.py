"""From scores to ranks and metrics; and the checks that every model must pass."""
