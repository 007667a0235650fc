import numpy as np
import pytest

from bench.evaluate.scoring import rank_targets
from bench.evaluate.sparse_ranking import scores_sparsely
from bench.kit import ModelError, Settings
from bench.kit.ragged import Ragged
from bench.kit.sparse_scores import SparseModel, SparseScores
from support import fitted


class Listed(SparseModel):
    """Few distinct values, so that there are many ties. Its lists have repeats, losses and the unknown POI."""

    def __init__(self, n_pois, seed):
        super().__init__(Settings())
        rng = np.random.default_rng(seed)
        self.prior = rng.integers(0, 4, n_pois).astype(float)
        lengths = rng.integers(0, 30, 200)
        self.by_user = Ragged.from_lengths(lengths, rng.integers(0, n_pois + 1, lengths.sum()))

    def fit(self, train, context):
        pass

    def score_sparsely(self, queries):
        pois = self.by_user.take(queries.user)
        return SparseScores(self.prior, pois, (pois.values + queries.user[pois.owner]) % 5 - 2.0)


class Dense(Listed):
    def score(self, queries):
        return self.score_sparsely(queries).dense()


@pytest.mark.parametrize("task", ["next", "topk"])
@pytest.mark.parametrize("top", [0, 7, 500])
@pytest.mark.parametrize("seed", range(3))
def test_ranks_and_top_lists_are_those_of_the_dense_scores(town, task, top, seed):
    problem = town[task]
    models = [kind(problem.train.n_pois, seed) for kind in (Listed, Dense)]
    assert [scores_sparsely(model) for model in models] == [True, False]
    found, expected = (rank_targets(model, problem.test, top=top) for model in models)
    np.testing.assert_array_equal(found.ranks, expected.ranks)
    np.testing.assert_array_equal(found.top, expected.top)
    is_filled = expected.top >= 0
    np.testing.assert_array_equal(found.top_scores[is_filled], expected.top_scores[is_filled])


@pytest.mark.parametrize("name", ["markov", "frequency", "popularity"])
def test_the_counting_models_never_write_out_the_catalogue(name, town, monkeypatch):
    model = fitted(name, town["next"]).model
    monkeypatch.delattr(SparseScores, "dense")
    assert rank_targets(model, town["next"].test).ranks.tolist().count(1) > 0


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda scores: SparseScores(scores.prior[1:], scores.pois, scores.gains), "a prior for each POI"),
        (lambda scores: SparseScores(scores.prior, scores.pois, scores.gains[1:]), "a gain for each entry"),
        (lambda scores: SparseScores(scores.prior, scores.pois, scores.gains * np.nan), "NaN"),
        (
            lambda scores: SparseScores(
                scores.prior, Ragged(scores.pois.offsets, -1 - scores.pois.values), scores.gains
            ),
            "not from 0",
        ),
    ],
)
def test_malformed_scores_are_refused(town, spoil, message):
    model = Listed(town["next"].train.n_pois, 0)
    sound = model.score_sparsely
    model.score_sparsely = lambda queries: spoil(sound(queries))
    with pytest.raises(ModelError, match=message):
        rank_targets(model, town["next"].test)
