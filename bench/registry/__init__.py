"""Finds models by name, and imports only the one asked for."""

from bench.registry.entries import Entry, families, find_model, registered_models

__all__ = ["Entry", "families", "find_model", "registered_models"]
