"""From scores to ranks and metrics, and their significance."""
