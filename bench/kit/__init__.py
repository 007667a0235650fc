"""All that a model may import.

The interface is here. The submodules add the training loop, samplers, graphs, geography and text vectors;
those that need torch are left for the model to import.
"""

from bench.data.vocabulary import Vocabulary
from bench.errors import ModelError
from bench.kit.checkins import Catalogue, Checkins
from bench.kit.context import Context
from bench.kit.model import Model, Scores, Settings, Trial
from bench.kit.queries import Queries

__all__ = [
    "Catalogue",
    "Checkins",
    "Context",
    "Model",
    "ModelError",
    "Queries",
    "Scores",
    "Settings",
    "Trial",
    "Vocabulary",
]
