"""The protocols that come with poimark. Each file defines one, and is found without being listed."""
