import numpy as np
import pytest
import sklearn.metrics

from bench.evaluate import metrics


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
        1 + (scores[row] > scores[row, poi]).sum() if poi < pois else metrics.MISS
        for row, poi in zip(query, np.concatenate(targets), strict=True)
    ]
    ours = metrics.ranking_metrics(task, np.array(ranks), query)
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
    threshold = metrics.best_threshold(scores)

    def oracle(metric, pairs, transform=lambda values: values):
        return metric(np.tile([1, 0], len(pairs)), transform(pairs.ravel()))

    auc, f1, uniform = sklearn.metrics.roc_auc_score, sklearn.metrics.f1_score, scores[:, :2]
    assert metrics.ctr_metrics(scores, query, threshold) == pytest.approx(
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
    perfect = metrics.ranking_metrics("topk", metrics.best_ranks(np.ones(4, bool), query), query)
    assert perfect["recall@5"] == perfect["ndcg@5"] == perfect["hr@5"] == 1
    ceiling = metrics.best_ranks(np.array([True, False, True, False]), query)
    assert ceiling.tolist() == [1, metrics.MISS, 2, metrics.MISS]
    assert metrics.ranking_metrics("topk", ceiling, query)["recall@5"] == pytest.approx(1 / 3)
