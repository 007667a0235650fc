"""HGL. `model.py` describes it."""
