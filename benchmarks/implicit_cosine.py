"""Item neighbours by cosine, from the library implicit."""

from implicit.nearest_neighbours import CosineRecommender
from scipy import sparse

from bench.kit import Settings
from bench.kit.profiles import ProfileModel


class CosineSettings(Settings):
    neighbours: int = 500


class ImplicitCosine(ProfileModel):
    settings: CosineSettings
    tasks = ("topk",)

    def learn(self, train, context):
        self.knn = CosineRecommender(self.settings.neighbours)
        self.knn.fit(sparse.csr_matrix(train.visited.astype(float)), show_progress=False)

    def score_users(self, users):
        return (self.train.visited[users] @ self.knn.similarity).toarray()
