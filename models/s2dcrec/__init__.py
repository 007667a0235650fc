"""S²DCRec. `model.py` describes it."""
