"""The regression check: stored tables against their ranks, and retrained models against their stored rows."""
