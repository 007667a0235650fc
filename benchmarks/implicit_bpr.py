"""BPR by lock-free SGD, from the library implicit."""

from bench.kit import Model, Settings


class ImplicitSettings(Settings):
    width: int = 64
    learning_rate: float = 0.01
    l2: float = 0.01
    epochs: int = 100
    validate_every: int = 1


class ImplicitBpr(Model):
    settings: ImplicitSettings
    tasks = ("topk",)

    def fit(self, train, context):
        from implicit.cpu.bpr import BayesianPersonalizedRanking
        from scipy import sparse

        def after_epoch(epoch, *_):
            if (epoch + 1) % settings.validate_every == 0:
                context.validate()

        settings = self.settings
        self.factors = BayesianPersonalizedRanking(
            settings.width, settings.learning_rate, settings.l2, iterations=settings.epochs, random_state=0
        )
        visited = sparse.csr_matrix(train.visited)
        visited.indices, visited.indptr = visited.indices.astype("int32"), visited.indptr.astype("int32")
        self.factors.fit(visited, show_progress=False, callback=after_epoch)

    def score(self, queries):
        import torch  # NumPy's product would leave threads spinning beside the next epoch.

        users = self.factors.user_factors[queries.user.clip(max=queries.log.n_users - 1)]
        return torch.from_numpy(users) @ torch.from_numpy(self.factors.item_factors).T
