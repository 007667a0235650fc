import numpy as np
import pytest
import sklearn.metrics

from bench.errors import InputError
from bench.evaluate.evaluation import pair_metrics, ranking_metrics
from bench.evaluate.metric import MISS, Metric, Ranks, best_ranks
from bench.evaluate.metrics import find_metric
from bench.evaluate.metrics.pairs import PairScores, best_threshold
from bench.protocol.tasks import TASKS, TOPK


@pytest.mark.full
@pytest.mark.filterwarnings("ignore:unsafe cast")
@pytest.mark.parametrize("task", ["next", "topk"])
def test_ranking_metrics_agree_with_ranx(task, monkeypatch, tmp_path):
    monkeypatch.setenv("IR_DATASETS_HOME", str(tmp_path))
    ranx = pytest.importorskip("ranx")

    rng, queries, pois = np.random.default_rng(0), 60, 130
    scores = rng.normal(size=(queries, pois))
    # Targets beyond `pois` are outside the catalogue.
    targets = [rng.choice(pois + 20, 1 if task == "next" else rng.integers(1, 30), replace=False) for _ in scores]
    query = np.repeat(np.arange(queries), list(map(len, targets)))
    ranks = [
        1 + (scores[row] > scores[row, poi]).sum() if poi < pois else MISS
        for row, poi in zip(query, np.concatenate(targets), strict=True)
    ]
    others = ("map", "map@7", "mrr@3", "ndcg", "ndcg@7", "recall@3", "precision@7", "f1@3", "acc@2")
    ours = ranking_metrics(TASKS[task], np.array(ranks), query)
    ours |= {name: find_metric(name).mean(Ranks.of(np.array(ranks), query)) for name in others}
    names = {name: name.replace("acc@", "hit_rate@").replace("hr@", "hit_rate@") for name in ours}
    theirs = ranx.evaluate(
        ranx.Qrels({str(row): {str(poi): 1 for poi in wanted} for row, wanted in enumerate(targets)}),
        ranx.Run({str(row): {str(poi): score for poi, score in enumerate(each)} for row, each in enumerate(scores)}),
        list(names.values()),
    )
    assert ours == pytest.approx({name: theirs[their_name] for name, their_name in names.items()}, abs=1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_ctr_metrics_agree_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    scores = (rng.normal(size=(200, 4)) + np.array([1, 0, 0.5, 0])).round(1)  # Rounding makes ties.
    scores[::3, 2], scores[:, 3] = np.nan, np.nan
    query = np.sort(rng.integers(0, 40, 200)) * 2
    threshold = best_threshold(scores)

    def oracle(metric, pairs, transform=lambda values: values):
        return metric(np.tile([1, 0], len(pairs)), transform(pairs.ravel()))

    auc, f1, uniform = sklearn.metrics.roc_auc_score, sklearn.metrics.f1_score, scores[:, :2]
    assert pair_metrics([PairScores(scores, query, 80, threshold)]) == pytest.approx(
        {
            "auc": oracle(auc, uniform),
            "user_auc": np.mean([oracle(auc, uniform[query == each]) for each in set(query)]),
            "f1": max(oracle(f1, uniform, lambda values, at=at: values >= at) for at in np.unique(uniform)),
            "f1_at_zero": oracle(f1, uniform, lambda values: values >= 0),
            "auc_nearby": oracle(auc, scores[~np.isnan(scores[:, 2])][:, [0, 2]]),
        }
    )


def test_a_perfect_list_scores_one_and_misses_lower_the_ceiling():
    query = np.array([0, 0, 0, 1])
    perfect = ranking_metrics(TOPK, best_ranks(np.ones(4, bool), query), query)
    assert perfect["recall@5"] == perfect["ndcg@5"] == perfect["hr@5"] == 1
    ceiling = best_ranks(np.array([True, False, True, False]), query)
    assert ceiling.tolist() == [1, MISS, 2, MISS]
    assert ranking_metrics(TOPK, ceiling, query)["recall@5"] == pytest.approx(1 / 3)


def test_average_precision_by_hand():
    ranks = Ranks.of(np.array([4, 1, MISS, 2]), np.array([0, 0, 0, 1]))
    assert find_metric("map").values(ranks) == pytest.approx([(1 + 2 / 4) / 3, 1 / 2])
    assert find_metric("MAP@3").values(ranks) == pytest.approx([1 / 3, 1 / 2])


def test_folds_of_ctr_are_pooled_without_comparing_their_scales():
    perfect = np.tile([1.0, 0, 0, 0], (5, 1))
    folds = [PairScores(perfect + shift, np.arange(5), 5, shift + 0.5) for shift in (0, 100)]
    assert pair_metrics(folds)["auc"] == pair_metrics(folds)["f1"] == 1


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("recall", "needs a cut-off"),
        ("ndcg@0", "from 1 to"),
        ("ndcg@ten", "from 1 to"),
        ("ncdg@5", "Did you mean 'ndcg'"),
        ("mine.py", "mine.py:NAME"),
        ("mine.py:other", "Choose from: mrr"),
        ("mine.py:mrr", "belongs to a built-in metric"),
        ("missing.py:one", "no metric file"),
    ],
)
def test_a_bad_metric_is_named(tmp_path, name, message):
    (tmp_path / "mine.py").write_text("from bench.evaluate import Metric\nMINE = Metric(len, name='mrr')\n")
    with pytest.raises(InputError, match=message):
        find_metric(name)


@pytest.mark.parametrize(
    ("per_query", "message"),
    [
        (lambda ranks: ranks.rank, "one value for each of 2 queries"),
        (lambda ranks: ranks.best, "infinite"),
        (lambda ranks: ranks.typo, r"AttributeError in .*test_metrics.py, line"),
    ],
)
def test_a_faulty_metric_is_named(per_query, message):
    with pytest.raises(InputError, match=message):
        Metric(per_query, name="mine").mean(Ranks.of(np.array([4, 1, MISS]), np.array([0, 0, 1])))
