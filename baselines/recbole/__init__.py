"""RecBole's own models, on our split. `family.py` describes them."""
