"""Models whose answer depends on the user's training visits alone."""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np

from bench.kit.checkins import Checkins
from bench.kit.context import Context
from bench.kit.model import Model
from bench.kit.queries import Queries


class ProfileModel(Model):
    """A user with no visit to learn from gets each POI's share of all users."""

    @abstractmethod
    def learn(self, train: Checkins, context: Context) -> None:
        """Learn from the training rows. `fit` calls this once it has set `self.train`."""

    @abstractmethod
    def score_users(self, users: np.ndarray) -> np.ndarray:
        """Return the (users, n_pois) scores of distinct users, who all have training visits."""

    def fit(self, train: Checkins, context: Context) -> None:
        self.train = train
        self.learn(train, context)

    def score(self, queries: Queries) -> np.ndarray:
        return score_by_user(queries, self.train, self.score_users, self.train.visitors / self.train.n_users)


def score_by_user(
    queries: Queries, train: Checkins, score_users: Callable[[np.ndarray], np.ndarray], fallback: np.ndarray
) -> np.ndarray:
    """Score each distinct user once. Those without training visits get `fallback`."""
    users, of_query = np.unique(queries.known_user, return_inverse=True)
    active = np.append(np.diff(train.visited.indptr), 0)[users] > 0
    scores = np.tile(fallback.astype(np.float32), (len(users), 1))
    if active.any():
        scores[active] = score_users(users[active])
    return scores[of_query]
