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

from bench.kit import Checkins, Context, Queries, Settings, Trial
from bench.kit.checkins import DAY_SECONDS
from bench.kit.jit import compiled
from bench.kit.ragged import Ragged
from bench.kit.sparse_scores import SparseModel, SparseScores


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


class Markov(SparseModel):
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

    def score_sparsely(self, queries: Queries) -> SparseScores:
        settings = self.settings
        log = queries.log
        history = queries.history()
        pois = log.poi[history.values]
        here = queries.last_poi
        rates = [1 / (days * DAY_SECONDS) for days in (settings.half_life_days, settings.transition_half_life_days)]
        weights = (settings.transition_weight, settings.smoothing)
        own = _own_terms(history.offsets, pois, log.time[history.values], log.n_pois, *rates, *map(float, weights))

        everyone = self._steps[here]
        # Each query's own entries stand first, and then everyone's.
        at = np.repeat(history.offsets[1:], np.diff(everyone.indptr))
        listed = Ragged(history.offsets + everyone.indptr, np.insert(pois, at, everyone.indices))
        return SparseScores(self._prior, listed, np.insert(own, at, everyone.data))

    def count_parameters(self) -> int:
        return self._steps.nnz


def _decayed(age_seconds: np.ndarray, half_life_days: float) -> np.ndarray:
    return np.exp2(-age_seconds / (half_life_days * DAY_SECONDS))


@compiled()
def _own_terms(
    starts: np.ndarray,
    pois: np.ndarray,
    times: np.ndarray,
    outside: int,
    visit_rate: float,
    step_rate: float,
    transition_weight: float,
    smoothing: float,
) -> np.ndarray:
    """What each check-in of each query's history adds to its POI's P_own(i) + transition_weight · P_own(i | l)."""
    visits = np.empty(len(pois))
    steps = np.zeros(len(pois))
    for query in range(len(starts) - 1):
        first, last = starts[query], starts[query + 1] - 1
        all_visits = 0.0
        all_steps = smoothing
        for at in range(first, last + 1):
            age = times[last] - times[at]
            visits[at] = np.exp2(-age * visit_rate)
            all_visits += visits[at]
            if at > first and pois[at - 1] == pois[last] != outside:
                steps[at] = np.exp2(-age * step_rate)
                all_steps += steps[at]
        for at in range(first, last + 1):
            visits[at] = visits[at] / all_visits + transition_weight * steps[at] / all_steps
    return visits
