"""The speed benchmarks. docs/speed.md has their method and figures."""
