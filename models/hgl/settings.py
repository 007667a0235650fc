"""HGL's settings, presets and search space."""

from typing import Annotated, Any, ClassVar

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from bench.kit import Trial
from bench.kit.next_poi import SoftmaxSettings
from bench.kit.training import DropRate, Schedule, Share


class HglSettings(SoftmaxSettings):
    """`tuned-defaults.json` overrides some of these values. `python -m bench list hgl` shows those in use."""

    width: PositiveInt = 64
    heads: PositiveInt = 2
    text_encoder: str = ""
    """The frozen language model for category names. If it is empty, category vectors are learned instead."""

    region_km: PositiveFloat = 3
    region_minutes: PositiveFloat = 900
    """The paper uses 900 for New York and 1,020 for Tokyo."""
    own_regions: NonNegativeInt = 20
    """How many of its user's latest regions a region is linked to."""
    similar_regions: NonNegativeInt = 20
    """How many of other users' regions it is linked to, by the Jaccard similarity of their POIs."""
    min_jaccard: Share = 0.01

    eps: PositiveFloat = 0.05
    """DBSCAN's radius, in standardised position and time of day."""
    min_samples: PositiveInt = 20
    time_weight: NonNegativeFloat = 0.5
    cluster_children: PositiveInt = 4
    """How many of its latest closed regions a cluster pools."""
    cluster_neighbours: NonNegativeInt = 8
    min_cosine: Annotated[float, Field(ge=-1, le=1)] = 0.5

    relu_after_attention: bool = False
    shortcuts: bool = True
    """Layer-normalise Eq. 5's inputs, and add the check-in's and the region's to its output."""
    identity_start: bool = True
    """Value matrices, and the POI's block of the input projection, start as the identity."""
    embedding_std: PositiveFloat = 0.1
    input_dropout: DropRate = 0.3
    dropout: DropRate = 0.3
    output_dropout: DropRate = 0.4
    weight_decay: NonNegativeFloat = 0.1
    learning_rate: PositiveFloat = 1e-2
    schedule: Schedule = "linear"
    epochs: PositiveInt = 6
    batch_size: PositiveInt = 512
    block_size: PositiveInt = 128
    """Batches are made of blocks of this many queries that are consecutive in time, and so share regions."""

    # The paper's two ablations.
    global_level: bool = True
    hierarchy: bool = True

    paper: ClassVar = {
        "width": 64,
        "text_encoder": "google-bert/bert-base-uncased",
        "own_regions": 100,
        "similar_regions": 100,
        "cluster_children": 64,
        "relu_after_attention": True,
        "shortcuts": False,
        "input_dropout": 0,
        "dropout": 0.1,
        "output_dropout": 0,
        "label_smoothing": 0,
        "sampled_pois": 0,
        "weight_decay": 0,
        "learning_rate": 1e-4,
        "schedule": "constant",
        "epochs": 20,
        "batch_size": 64,
        "block_size": 64,
    }

    @property
    def levels(self) -> int:
        """How many of check-ins, regions and clusters are used."""
        if not self.hierarchy:
            return 1
        return 3 if self.global_level else 2

    @classmethod
    def suggest(cls, trial: Trial) -> dict[str, Any]:
        return {
            "width": trial.suggest_categorical("width", [64, 96, 128]),
            "own_regions": trial.suggest_int("own_regions", 5, 100, log=True),
            "similar_regions": trial.suggest_int("similar_regions", 1, 50, log=True),
            "eps": trial.suggest_categorical("eps", [0.05, 0.1]),
            "input_dropout": trial.suggest_float("input_dropout", 0, 0.6),
            "output_dropout": trial.suggest_float("output_dropout", 0, 0.6),
            "weight_decay": trial.suggest_float("weight_decay", 0.01, 1, log=True),
            "learning_rate": trial.suggest_float("learning_rate", 1e-3, 3e-2, log=True),
        }
