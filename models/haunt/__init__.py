"""Haunt. `model.py` describes it."""
