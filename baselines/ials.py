"""Weighted matrix factorisation by alternating least squares (Hu, Koren and Volinsky, ICDM 2008).

    minimise Σ over all pairs of c_ui (Y_ui − p_u · q_i)² + λ(‖P‖² + ‖Q‖²),  c = 1 + α log(1 + visits)
    p_u = (QᵀQ + Σ_visited (c − 1) q_i q_iᵀ + λI)⁻¹ Σ_visited c q_i,  and the same for q_i

Departures from the paper: none. Confidence is its logarithmic form, with ε = 1. Each solve is exact.
"""

from typing import Any, ClassVar

import numpy as np
from pydantic import PositiveFloat, PositiveInt
from scipy import sparse

from bench.kit import Checkins, Context, Settings, Trial
from bench.kit.profiles import ProfileModel

_VALUES_PER_BLOCK = 1 << 22


class IalsSettings(Settings):
    """`tuned-defaults.json` overrides some of these values. `python -m bench list ials` shows those in use."""

    width: PositiveInt = 128
    alpha: PositiveFloat = 10
    l2: PositiveFloat = 50
    epochs: PositiveInt = 15

    paper: ClassVar = {"width": 100, "alpha": 40, "l2": 150, "epochs": 10}

    @classmethod
    def suggest(cls, trial: Trial) -> dict[str, Any]:
        return {
            "width": trial.suggest_categorical("width", [32, 64, 128, 256]),
            "alpha": trial.suggest_float("alpha", 1, 100, log=True),
            "l2": trial.suggest_float("l2", 0.01, 1000, log=True),
        }


class Ials(ProfileModel):
    settings: IalsSettings
    title = "iALS"
    tasks = ("topk", "ctr", "next")
    version = 1
    cost = 2
    uses_gpu = False

    def learn(self, train: Checkins, context: Context) -> None:
        settings = self.settings
        of_users = settings.alpha * train.visit_counts.astype(np.float64).log1p()
        of_pois = sparse.csr_array(of_users.T)
        self._pois = context.rng.normal(0, 0.01, (train.n_pois, settings.width))
        for epoch in range(settings.epochs):
            context.progress(epoch / settings.epochs, f"epoch {epoch + 1}/{settings.epochs}")
            with context.epoch():
                self._users = solve_rows(of_users, self._pois, settings.l2)
                self._pois = solve_rows(of_pois, self._users, settings.l2)

    def score_users(self, users: np.ndarray) -> np.ndarray:
        return self._users[users] @ self._pois.T

    def count_parameters(self) -> int:
        return self._users.size + self._pois.size


def solve_rows(extra_confidence: sparse.csr_array, fixed: np.ndarray, l2: float) -> np.ndarray:
    """The best vector for each row, given the columns' vectors. The matrix holds c − 1."""
    width = fixed.shape[1]
    degree = np.diff(extra_confidence.indptr)
    shared = fixed.T @ fixed + l2 * np.eye(width)
    whitened = np.linalg.solve(shared, fixed.T).T
    solved = np.zeros((len(degree), width))
    for size in np.unique(degree[degree > 0]):
        alike = np.flatnonzero(degree == size)
        for rows in np.array_split(alike, len(alike) * size * width // _VALUES_PER_BLOCK + 1):
            entries = extra_confidence.indptr[rows, None] + np.arange(size)
            columns = extra_confidence.indices[entries]
            extra = extra_confidence.data[entries][..., None]
            visited = fixed[columns].transpose(0, 2, 1)  # (rows, width, size)
            if size < width:
                # By the Woodbury identity, a row with few visits needs only a system of that size.
                system = whitened[columns] @ visited + np.eye(size) / extra
                solved[rows] = (np.linalg.solve(system, 1 + 1 / extra) * whitened[columns]).sum(axis=1)
            else:
                system = shared + visited @ (extra * fixed[columns])
                solved[rows] = np.linalg.solve(system, visited @ (1 + extra))[..., 0]
    return solved
