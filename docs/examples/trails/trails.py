"""The user's whole history, spread over the graph of everyone's steps."""

import numpy as np

from bench.kit import Checkins, Context, Model, Queries, Settings
from models.graph import step_graph
from models.recency import recent_visits


class TrailsSettings(Settings):
    half_life_days: float = 30
    spread: float = 0.3


class Trails(Model):
    settings: TrailsSettings
    tasks = ("next", "topk", "ctr")

    def fit(self, train: Checkins, context: Context) -> None:
        self.steps = step_graph(train)

    def score(self, queries: Queries) -> np.ndarray:
        visits = recent_visits(queries, self.settings.half_life_days)
        return visits + self.settings.spread * visits @ self.steps
