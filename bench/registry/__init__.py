"""Finds models by name, and imports only the one asked for."""

from bench.registry.specs import ModelLike, ModelSpec, families, find_model, registered_models

__all__ = ["ModelLike", "ModelSpec", "families", "find_model", "registered_models"]
