"""Haunt's settings and search space."""

from collections.abc import Sequence
from typing import Annotated, Any

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from bench.kit import Trial
from bench.kit.training import DecaySettings, DropRate, Schedule, Share


class HauntSettings(DecaySettings):
    """`tuned-defaults.json` overrides some of these values. `python -m bench list haunt` shows those in use."""

    width: Annotated[int, Field(ge=2)] = 128
    dropout: DropRate = 0.3
    weight_decay: NonNegativeFloat = 0.2
    learning_rate: PositiveFloat = 0.01
    batch_size: PositiveInt = 256
    """The number of queries in a step of `next`. `topk` takes a quarter as many, since each has several targets."""
    epochs: PositiveInt = 6
    validate_every: PositiveInt = 2
    schedule: Schedule = "linear"
    warmup: Share = 0.03

    history: PositiveInt = 1000
    """How many of the user's latest check-ins are read."""
    haunts: PositiveInt = 64
    """How many of the user's most used places count as haunts. Their others compete as places elsewhere."""
    peers: PositiveInt = 50
    """How many of the most similar users vote."""
    shortlist: PositiveInt = 128
    """How many places elsewhere the network scores in `next`. `topk` scores sixteen times as many."""
    negatives: PositiveInt = 48
    """How many places elsewhere are drawn for a training sample in `next`. `topk` draws three times as many."""
    windows: PositiveInt = 16
    """The number of cut-offs in the training period at which the training queries of `topk` are made."""
    max_samples: Annotated[int, Field(ge=10)] = 150_000
    """How many of the latest training samples `next` uses. `topk` uses a tenth as many."""
    timed_share: Share = 0.5
    """The share of the training samples of `next` that are given the time of the visit."""
    placed_share: Share = 0.25
    """The share that are given the user's position, of those for which the log tells it."""

    # Each turns a group of evidence off.
    frequency: bool = True
    recency: bool = True
    steps: bool = True
    rhythm: bool = True
    distance: bool = True
    area: bool = True
    category: bool = True
    popularity: bool = True
    crowd_steps: bool = True
    similar_users: bool = True
    friends: bool = True
    """Friend lists are undated, so they may hold friendships made in the test period."""

    def mask(self, columns: Sequence[str]) -> torch.Tensor:
        """For each column, 1 unless its group is turned off."""
        return torch.tensor([float(not group or getattr(self, group)) for group in columns])

    @classmethod
    def suggest(cls, trial: Trial) -> dict[str, Any]:
        return {
            "width": trial.suggest_categorical("width", [32, 64, 128]),
            "epochs": trial.suggest_int("epochs", 2, 8),
            "learning_rate": trial.suggest_float("learning_rate", 1e-3, 2e-2, log=True),
            "weight_decay": trial.suggest_float("weight_decay", 1e-3, 1, log=True),
            "dropout": trial.suggest_float("dropout", 0, 0.5),
        }
