"""Significance tests over users and over datasets. Nothing here formats a figure."""
