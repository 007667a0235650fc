"""Alternating least squares by conjugate gradients, from the library implicit, with the confidence of `ials`."""

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from scipy import sparse
from threadpoolctl import threadpool_limits

from bench.kit import Settings
from bench.kit.profiles import ProfileModel


class AlsSettings(Settings):
    width: int = 128
    alpha: float = 10
    l2: float = 50
    epochs: int = 15


class ImplicitAls(ProfileModel):
    settings: AlsSettings
    tasks = ("topk",)

    def learn(self, train, context):
        settings, visits = self.settings, train.visit_counts
        entries = (1 + settings.alpha * np.log1p(visits.data), visits.indices.copy(), visits.indptr.copy())
        with threadpool_limits(1, "blas"):  # As its manual asks.
            self.als = AlternatingLeastSquares(settings.width, settings.l2, iterations=settings.epochs, random_state=0)
            self.als.fit(sparse.csr_matrix(entries, visits.shape), show_progress=False)

    def score_users(self, users):
        return self.als.user_factors[users] @ self.als.item_factors.T
