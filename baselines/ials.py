"""Weighted matrix factorisation by alternating least squares (Hu, Koren and Volinsky, ICDM 2008).

    minimise Σ over all pairs of c_ui (Y_ui − p_u · q_i)² + λ(‖P‖² + ‖Q‖²),  c = 1 + α log(1 + visits)
    p_u = (QᵀQ + Σ_visited (c − 1) q_i q_iᵀ + λI)⁻¹ Σ_visited c q_i,  and the same for q_i

Confidence is the paper's logarithmic form, with ε = 1.

Departures from the paper: the `default` preset takes a few conjugate-gradient steps from each row's last value
(Takács, Pilászy and Tikk, RecSys 2011). The `paper` preset goes on until each solve is exact.
"""

from typing import Any, ClassVar

import numba
import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from scipy import sparse
from torch import Tensor

from bench.kit import Checkins, Context, Settings, Trial
from bench.kit.profiles import ProfileModel
from bench.kit.simd import add_scaled, array_of, dot, parallel_kernel, prefetch, share_of_lists

_SOLVED = 1e-14
"""The share of its first squared residual at which a row counts as solved."""


class IalsSettings(Settings):
    """`tuned-defaults.json` overrides some of these values. `python -m bench list ials` shows those in use."""

    width: PositiveInt = 128
    alpha: PositiveFloat = 10
    l2: PositiveFloat = 50
    epochs: PositiveInt = 15
    steps: PositiveInt = 3
    """The most conjugate-gradient steps for a row in each epoch. As many as `width` solve it exactly."""

    paper: ClassVar = {"width": 100, "alpha": 40, "l2": 150, "epochs": 10, "steps": 100}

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
    version = 2
    cost = 1
    uses_gpu = False

    def note(self) -> str:
        return "conjugate-gradient solves" if self.settings.steps < self.settings.width else ""

    def learn(self, train: Checkins, context: Context) -> None:
        settings = self.settings
        of_users = settings.alpha * train.visit_counts.log1p()
        of_pois = sparse.csr_array(of_users.T)
        users = torch.zeros(train.n_users, settings.width)
        pois = 0.01 * torch.randn(train.n_pois, settings.width)
        for epoch in range(settings.epochs):
            context.progress(epoch / settings.epochs, f"epoch {epoch + 1}/{settings.epochs}")
            with context.epoch():
                users, pois = solve_rows(of_users, users, pois, settings.l2, settings.steps)
                pois, users = solve_rows(of_pois, pois, users, settings.l2, settings.steps)
        self._users = users
        self._pois = pois

    def score_users(self, users: np.ndarray) -> np.ndarray:
        return (self._users[users] @ self._pois.T).numpy()

    def count_parameters(self) -> int:
        return self._users.numel() + self._pois.numel()


def solve_rows(
    extra_confidence: sparse.csr_array, rows: Tensor, fixed: Tensor, l2: float, steps: int
) -> tuple[Tensor, Tensor]:
    """Better vectors for the rows, and the columns' `fixed` vectors. The matrix holds c − 1.

    Both tables come back rotated alike, which changes no score and no penalty. The rotation makes QᵀQ diagonal, so a
    step costs a row no more than a pass over its own visits.
    """
    spectrum, rotation = torch.linalg.eigh((fixed.T @ fixed).double())
    rows = rows @ rotation.to(rows)
    fixed = fixed @ rotation.to(fixed)
    diagonal = (spectrum.clamp(min=0) + l2).to(fixed)
    starts, columns = (each.astype(np.int64) for each in (extra_confidence.indptr, extra_confidence.indices))
    extra = extra_confidence.data.astype(array_of(diagonal).dtype)
    _improve(starts, columns, extra, array_of(fixed), array_of(diagonal), rows.numpy(), steps, torch.get_num_threads())
    return rows, fixed


@parallel_kernel
def _improve(
    starts: np.ndarray,
    columns: np.ndarray,
    extra: np.ndarray,
    fixed: np.ndarray,
    diagonal: np.ndarray,
    rows: np.ndarray,
    steps: int,
    threads: int,
) -> None:
    """Conjugate gradients on (diagonal + Σ extra q qᵀ) p = Σ (1 + extra) q, preconditioned by the diagonal."""
    width = len(diagonal)
    for part in numba.prange(threads):
        residual = np.empty(width, rows.dtype)
        scaled = np.empty(width, rows.dtype)
        direction = np.zeros(width, rows.dtype)
        image = np.empty(width, rows.dtype)
        for row in share_of_lists(starts, part, threads):
            vector = rows[row]
            entries = range(starts[row], starts[row + 1])
            for at in range(width):
                residual[at] = -diagonal[at] * vector[at]
            for entry in entries:
                prefetch(fixed[columns[min(entry + 8, len(columns) - 1)]])
                other = fixed[columns[entry]]
                add_scaled(residual, 1 + extra[entry] * (1 - dot(other, vector)), other)

            first_size = last_size = rows.dtype.type(0)
            for step in range(steps):
                for at in range(width):
                    scaled[at] = residual[at] / diagonal[at]
                size = dot(residual, scaled)
                first_size = first_size if step else size
                if size <= max(_SOLVED * first_size, 1e-30):
                    break
                kept = size / last_size if step else rows.dtype.type(0)
                last_size = size
                for at in range(width):
                    direction[at] = scaled[at] + kept * direction[at]
                    image[at] = diagonal[at] * direction[at]
                for entry in entries:
                    other = fixed[columns[entry]]
                    add_scaled(image, extra[entry] * dot(other, direction), other)
                length = size / dot(direction, image)
                add_scaled(vector, length, direction)
                add_scaled(residual, -length, image)
