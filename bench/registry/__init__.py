"""Finds models by name, and imports only the one asked for."""

from bench.registry.specs import ModelSpec, families, find_model, registered_models

__all__ = ["ModelSpec", "families", "find_model", "registered_models"]
