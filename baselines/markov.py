"""Personal and global first-order transitions, with time-decayed counts.

A check-in of age a counts 2^(−a / half-life). With l the user's last POI,

    s(i) = P_own(i | l) · transition_weight + P_all(i | l) · global_weight + P_own(i) + 10⁻⁴ · P_all(i)

Each P is a ratio of decayed counts, with `smoothing` added to the denominator of the conditional ones so
that a single old step does not decide. Own counts run up to the cut-off. Everyone's come from the training
rows. A POI outside the catalogue breaks a transition.
"""

from typing import Any

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat
from scipy import sparse

from bench.kit import Checkins, Context, Model, Queries, Settings, Trial
from bench.kit.checkins import DAY_SECONDS


class MarkovSettings(Settings):
    """`tuned-defaults.json` overrides some of these values. `python -m bench list markov` shows those in use."""

    half_life_days: PositiveFloat = 45
    """The half-life of the user's own visits."""
    transition_half_life_days: PositiveFloat = 60
    """The half-life of transitions, both the user's and everyone's."""
    transition_weight: NonNegativeFloat = 1
    global_weight: NonNegativeFloat = 0.1
    smoothing: PositiveFloat = 2

    @classmethod
    def suggest(cls, trial: Trial) -> dict[str, Any]:
        return {
            "half_life_days": trial.suggest_float("half_life_days", 2, 400, log=True),
            "transition_half_life_days": trial.suggest_float("transition_half_life_days", 2, 400, log=True),
            "transition_weight": trial.suggest_float("transition_weight", 0.1, 10, log=True),
            "global_weight": trial.suggest_float("global_weight", 0.01, 10, log=True),
            "smoothing": trial.suggest_float("smoothing", 0.1, 30, log=True),
        }


class Markov(Model):
    settings: MarkovSettings
    title = "Markov"
    tasks = ("next",)
    version = 1
    cost = 2
    uses_gpu = False

    def fit(self, train: Checkins, context: Context) -> None:
        settings = self.settings
        n_pois = train.n_pois
        before, after = train.transitions()
        weight = _decayed(train.time[-1] - train.time[after], settings.transition_half_life_days)
        source = train.poi[before]
        weight /= np.bincount(source, weight, n_pois)[source] + settings.smoothing
        # The spare, empty row is for a last POI outside the catalogue.
        self._steps = sparse.csr_array(
            (settings.global_weight * weight, (source, train.poi[after])), (n_pois + 1, n_pois)
        )
        self._prior = 1e-4 * train.popularity / len(train)

    def score(self, queries: Queries) -> np.ndarray:
        settings = self.settings
        log = queries.log
        history = queries.history()
        rows = history.values
        query = history.owner
        age = log.time[queries.last][query] - log.time[rows]
        here = queries.last_poi

        visits = _decayed(age, settings.half_life_days)
        visits /= np.bincount(query, visits)[query]
        left_here = (log.previous[rows] >= 0) & (log.poi[log.previous[rows]] == here[query])
        steps = _decayed(age, settings.transition_half_life_days) * (left_here & (here[query] < log.n_pois))
        steps /= np.bincount(query, steps)[query] + settings.smoothing

        scores = queries.sum_by_poi(history, visits + settings.transition_weight * steps) + self._prior
        everyone = self._steps[here].tocoo()
        scores[everyone.row, everyone.col] += everyone.data
        return scores

    def count_parameters(self) -> int:
        return self._steps.nnz


def _decayed(age_seconds: np.ndarray, half_life_days: float) -> np.ndarray:
    return np.exp2(-age_seconds / (half_life_days * DAY_SECONDS))
