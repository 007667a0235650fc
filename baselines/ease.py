"""A linear autoencoder with a closed-form solution (Steck, WWW 2019).

    P = (YᵀY + λI)⁻¹,  B_ji = −P_ji / P_ii,  B_ii = 0,  s = YB

With fewer users than POIs it inverts the smaller matrix, which gives the same scores:

    C = (YYᵀ + λI)⁻¹ Y,  c_i = Σ_u Y_ui C_ui,  s(u, i) = Y_ui − λ C_ui / (1 − c_i)

Departures from the paper: none. The `paper` preset has its λ for MovieLens.
"""

from typing import Any, ClassVar

import numpy as np
from pydantic import PositiveFloat
from scipy import linalg, sparse

from bench.kit import Checkins, Context, Settings, Trial
from bench.kit.profiles import ProfileModel

_MAX_SIDE = 20_000
_BLOCK_POIS = 512


class EaseSettings(Settings):
    """`tuned-defaults.json` overrides some of these values. `python -m bench list ease` shows those in use."""

    l2: PositiveFloat = 100
    """The weight λ of the L2 penalty."""

    paper: ClassVar = {"l2": 500}

    @classmethod
    def suggest(cls, trial: Trial) -> dict[str, Any]:
        return {"l2": trial.suggest_float("l2", 1, 10_000, log=True)}


class Ease(ProfileModel):
    settings: EaseSettings
    title = "EASE"
    tasks = ("topk", "ctr", "next")
    version = 1
    cost = 1
    uses_gpu = False

    def cannot_run(self, train: Checkins) -> str:
        side = min(train.n_users, train.n_pois)
        if side > _MAX_SIDE:
            return f"it would invert a dense matrix of side {side:,}, and its limit is {_MAX_SIDE:,}."
        return ""

    def memory_bytes(self, train: Checkins) -> int:
        return 16 * min(train.n_users, train.n_pois) ** 2

    def learn(self, train: Checkins, context: Context) -> None:
        self._visited = visited = train.visited.astype(np.float64)
        self._by_users = train.n_users < train.n_pois
        gram = (visited @ visited.T if self._by_users else visited.T @ visited).toarray(order="F")
        gram[np.diag_indices_from(gram)] += self.settings.l2
        self._inverse = linalg.inv(gram, overwrite_a=True, check_finite=False).T
        if self._by_users:
            visitors = sparse.csr_array(visited.T)
            blocks = (visitors[start : start + _BLOCK_POIS] for start in range(0, train.n_pois, _BLOCK_POIS))
            explained = np.concatenate(
                [np.ravel(block.multiply(block @ self._inverse).sum(axis=1)) for block in blocks]
            )
            self._diagonal = (1 - explained) / self.settings.l2
        else:
            self._diagonal = self._inverse.diagonal()

    def score_users(self, users: np.ndarray) -> np.ndarray:
        """The (users, n_pois) rows of Y − YP / diag(P), where YP is the C of the equations above."""
        own = self._visited[users]
        product = self._inverse[users] @ self._visited if self._by_users else own @ self._inverse
        return own.toarray() - product / self._diagonal

    def count_parameters(self) -> int:
        return self._inverse.size
