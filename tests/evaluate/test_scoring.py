import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch

from bench.audit.town import planted_town
from bench.evaluate import scoring
from bench.evaluate.harness import Harness
from bench.evaluate.metric import MISS
from bench.kit import Model, ModelError, Settings
from bench.protocol.problem import make_problem
from bench.protocol.registry import choose_protocol
from support import dataset_of, fitted, graded, model_of


class Fixed(Model):
    def __init__(self, by_user, convert=np.asarray):
        super().__init__(Settings())
        self.by_user, self.convert = by_user, convert

    def fit(self, train, context):
        pass

    def score(self, queries):
        return self.convert(self.by_user[queries.user])


@pytest.mark.parametrize("task", ["next", "topk"])
@pytest.mark.parametrize("convert", [np.asarray, np.float32, torch.tensor, np.ndarray.tolist])
def test_ranks_are_positions_in_a_stable_sort_without_masked_places(town, task, convert, monkeypatch):
    monkeypatch.setattr(scoring, "_SCORES_PER_BATCH", 1)
    cases, n_pois = town[task].test, town[task].train.n_pois
    scores, expected = np.random.default_rng(0).integers(0, 6, (100, n_pois)), []
    for query, poi in zip(cases.query, cases.poi, strict=True):
        masked = [] if cases.masked is None else cases.masked[[query]].indices
        order = [each for each in np.argsort(-scores[cases.queries.user[query]], kind="stable") if each not in masked]
        expected.append(order.index(poi) + 1 if poi < n_pois else MISS)
    assert MISS in expected
    assert scoring.rank_targets(Fixed(scores, convert), cases).ranks.tolist() == expected


def test_a_constant_scorer_gets_chance_level_even_if_ids_follow_popularity():
    rng, pois = np.random.default_rng(0), 400
    visits = (pois * rng.random(40_000) ** 1.3).astype(int)
    rows = pd.DataFrame({"user": rng.integers(300, size=len(visits)), "poi": visits + 1000, "time": range(len(visits))})
    grades = {}
    for task in ("next", "topk"):
        grades |= graded(Harness(Fixed(np.zeros((300, pois))), make_problem(dataset_of(rows), choose_protocol(), task)))
    assert grades["next"].metrics["acc@20"] == pytest.approx(20 / pois, abs=0.015)
    assert grades["ctr"].metrics["auc"] == 0.5
    assert grades["ctr"].metrics["f1"] == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("convert", "message"),
    [(lambda scores: scores * np.nan, "NaN"), (lambda scores: scores[1:], "shape"), (lambda scores: None, "shape")],
)
def test_unanswered_queries_fail_the_run(town, convert, message):
    with pytest.raises(ModelError, match=message):
        scoring.rank_targets(Fixed(np.ones((100, town["next"].train.n_pois)), convert), town["next"].test)


def test_noise_for_test_targets_changes_neither_the_epoch_nor_the_threshold(town):
    split = town["topk"].split
    noisy = make_problem(planted_town(split.test_start), choose_protocol(min_poi_checkins=2), "topk")
    one, other = (fitted("lightgcn", each, validate_every=1, patience=3) for each in (town["topk"], noisy))
    assert one.context.best_epoch == other.context.best_epoch < 100
    assert graded(one)["ctr"].threshold == graded(other)["ctr"].threshold
    assert graded(one)["topk"].metrics["recall@20"] > 2 * graded(other)["topk"].metrics["recall@20"]


def test_a_large_catalogue_is_ranked_without_a_dense_matrix():
    rng, users, pois = np.random.default_rng(0), 20_000, 50_000
    poi = np.concatenate([np.arange(pois), rng.integers(pois, size=500_000)])
    rows = pd.DataFrame({"user": np.arange(len(poi)) % users, "poi": poi, "time": np.arange(len(poi))})
    problem, model = make_problem(dataset_of(rows), choose_protocol(min_poi_checkins=1), "topk"), model_of("popularity")
    assert (len(problem.test.queries), problem.train.n_pois) == (users, pois)
    Harness(model, problem).fit(0)
    tracemalloc.start()
    ranks = scoring.rank_targets(model, problem.test).ranks
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert ranks.mean() == pytest.approx(pois / 2, rel=0.05)
    assert peak < 200 * 2**20
