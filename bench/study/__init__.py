"""Ablations and sweeps: variants of one model, kept off the leaderboards."""
