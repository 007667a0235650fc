"""Fitting a model on a whole log, saving it, and recommending from it."""
