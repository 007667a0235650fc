"""poimark: a benchmark suite for point-of-interest recommendation. `bench.api` is its Python API."""
