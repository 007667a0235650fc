"""Searching a model's settings with Optuna, on validation data."""
