"""Figures that are fit for a paper."""
