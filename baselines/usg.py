"""Similar users, friends and distance, mixed (Ye, Yin, Lee and Lee, SIGIR 2011).

    s = (1 − α − β) U + α S + β G,  each term divided by its maximum for the user

U is the mean of other users' rows of Y, weighted by cosine. S is the same over friends, weighted by
η · Jaccard(friends) + (1 − η) · Jaccard(POIs). G = Π over visited j of a · km(i, j)^b, a power law fitted by
log–log regression to the distances between each user's own POIs.

Departures from the paper: distances have a floor of 10 m, and the regression weights each bin by its pairs. A
visited POI is no evidence for itself, and takes no part in G's maximum, which it would otherwise always hold.
Without friends, α is 0.
"""

from typing import Any, ClassVar, Self

import numpy as np
import torch
from pydantic import model_validator
from scipy import sparse

from bench.kit import Checkins, Context, Settings, Trial
from bench.kit.geo import distance_km
from bench.kit.graphs import undirected
from bench.kit.layers import distances_km
from bench.kit.profiles import ProfileModel
from bench.kit.training import Share

_FLOOR_KM = 0.01
_PAIRS_PER_VISIT = 16
_DISTANCES_PER_BLOCK = 1 << 20


class UsgSettings(Settings):
    """`tuned-defaults.json` overrides some of these values. `python -m bench list usg` shows those in use."""

    alpha: Share = 0.1
    """The weight α of friends."""
    beta: Share = 0.3
    """The weight β of distance."""
    eta: Share = 0.05
    """The share η of common friends, against common POIs, in a friend's weight."""

    paper: ClassVar = {"alpha": 0.1, "beta": 0.1, "eta": 0.05}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.alpha + self.beta > 1:
            raise ValueError("alpha and beta must not add up to more than 1")
        return self

    @classmethod
    def suggest(cls, trial: Trial) -> dict[str, Any]:
        return {
            "alpha": trial.suggest_float("alpha", 0, 0.5),
            "beta": trial.suggest_float("beta", 0, 0.5),
            "eta": trial.suggest_float("eta", 0, 1),
        }


class Usg(ProfileModel):
    settings: UsgSettings
    title = "USG"
    tasks = ("topk", "ctr", "next")
    version = 1
    cost = 2
    uses_gpu = False
    needs_coordinates = True

    def note(self) -> str:
        return "distance is scaled over unvisited places"

    def learn(self, train: Checkins, context: Context) -> None:
        self._exponent = _distance_exponent(train, context.rng)
        self._points = torch.tensor(train.catalogue.points, dtype=torch.float32)
        friends = undirected(train.friends[:, 0], train.friends[:, 1], train.n_users)
        pairs = friends.tocoo()
        eta = self.settings.eta
        closeness = eta * _jaccard(friends, pairs) + (1 - eta) * _jaccard(train.visited, pairs)
        self._friends = sparse.csr_array((closeness, (pairs.row, pairs.col)), friends.shape)

    def score_users(self, users: np.ndarray) -> np.ndarray:
        visited = self.train.visited
        cosine = (visited[users] @ visited.T).toarray() / np.sqrt(np.maximum(np.diff(visited.indptr), 1))
        cosine[np.arange(len(users)), users] = 0
        alpha = self.settings.alpha if self._friends.nnz else 0
        beta = self.settings.beta
        # Sums stand for the means: a row's divisor cancels against its maximum.
        terms = (
            cosine @ visited,
            (self._friends[users] @ visited).toarray(),
            np.stack(list(map(self._nearness, users))),
        )
        shares = (1 - alpha - beta, alpha, beta)
        return np.sum([share * _over_maximum(term) for share, term in zip(shares, terms, strict=True)], axis=0)

    def _nearness(self, user: int) -> np.ndarray:
        """The (n_pois,) geographical term G for one user, scaled so that its maximum is 1."""
        points = self._points
        own = self.train.visited[[user]].indices
        log_g = np.zeros(len(points))
        for block in points[own][~points[own, 0].isnan()].split(max(_DISTANCES_PER_BLOCK // len(points), 1)):
            log_g += self._exponent * distances_km(block, points).clamp_(min=_FLOOR_KM).log_().sum(dim=0).numpy()
        log_g[own] = log_g[np.isnan(self.train.catalogue.lat)] = -np.inf
        return np.exp(log_g - max(log_g.max(), -1e300))


def _distance_exponent(train: Checkins, rng: np.random.Generator) -> float:
    """The power law's exponent b, from the density of distances in a sample of pairs of one user's POIs."""
    visits = train.visited
    catalogue = train.catalogue
    degree = np.diff(visits.indptr)
    user = np.repeat(np.arange(train.n_users), degree * _PAIRS_PER_VISIT)
    one = np.repeat(visits.indices, _PAIRS_PER_VISIT)
    other = visits.indices[visits.indptr[user] + rng.integers(degree[user])]
    km = distance_km(catalogue.lat[one], catalogue.lon[one], catalogue.lat[other], catalogue.lon[other])
    usable = (one != other) & ~np.isnan(km)
    # A user's pairs grow with the square of their visits, and the sample only in proportion to them.
    counts, edges = np.histogram(np.log(km[usable].clip(_FLOOR_KM)), 30, weights=degree[user][usable])
    seen = counts > 0
    if seen.sum() < 2:
        return 0
    density = counts / np.diff(np.exp(edges))
    # Unweighted, a few stray pairs in the shortest bins could decide the slope's sign.
    return np.polyfit((edges[:-1] + edges[1:])[seen] / 2, np.log(density[seen]), 1, w=np.sqrt(counts[seen]))[0]


def _jaccard(sets: sparse.csr_array, pairs: sparse.coo_array) -> np.ndarray:
    sizes = np.diff(sets.indptr)
    shared = np.ravel(sets[pairs.row].multiply(sets[pairs.col]).sum(axis=1))
    return shared / np.maximum(sizes[pairs.row] + sizes[pairs.col] - shared, 1)


def _over_maximum(scores: np.ndarray) -> np.ndarray:
    top = scores.max(axis=1, keepdims=True)
    return scores / np.where(top > 0, top, 1)
