"""Tables over several datasets, metrics that are asked for later, and LaTeX for a paper."""

import itertools
import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bench import api
from bench.errors import InputError
from bench.evaluate import Metric
from bench.stats.datasets import compare_ranks
from support import ROOT, bench, bench_json, write_model

RBP = ROOT / "docs/examples/rbp.py"


def test_the_rank_test_agrees_with_counting_all_permutations_and_with_scipy():
    values = np.array([[3, 2, 1], [3, 1, 2], [3, 2, 2], [2, 1, 0]])
    test = compare_ranks(values)
    assert test.ranks.tolist() == stats.rankdata(-values, axis=1).tolist()
    means = np.array([np.mean(rows, axis=0) for rows in itertools.product(*map(itertools.permutations, test.ranks))])
    assert test.p == pytest.approx(((means**2).sum(axis=1) >= (test.mean_ranks**2).sum() - 1e-9).mean(), abs=0.01)
    assert test.pair_p[0, 2] == pytest.approx(
        (np.ptp(means, axis=1) >= np.ptp(test.mean_ranks[[0, 2]])).mean(), abs=0.01
    )
    many = np.random.default_rng(1).normal(size=(40, 5)) + np.arange(5) / 8
    assert compare_ranks(many).p == pytest.approx(stats.friedmanchisquare(*many.T).pvalue, abs=0.015)


def test_equal_models_are_rarely_told_apart():
    worlds = np.random.default_rng(0).normal(size=(300, 5, 6))
    assert np.mean([compare_ranks(values).pair_p.min() < 0.05 for values in worlds]) < 0.07


@pytest.fixture(scope="module")
def cities(town_csv, tmp_path_factory):
    """The results of three models on six samples of the town, and of a fourth on one."""
    folder, town = tmp_path_factory.mktemp("cities"), pd.read_csv(town_csv)
    files = [folder / f"city{number}.csv" for number in range(6)]
    for number, file in enumerate(files):
        town.sample(frac=0.8, random_state=number).to_csv(file, index=False)
    options = {"tasks": "next", "out": folder / "results"}
    results = api.run(["frequency", "popularity", "itemknn"], dataset=files, **options)
    api.run("markov", dataset=files[0], seeds=2, **options)
    return results, options["out"]


def test_overall_ranks_the_models_that_every_dataset_has(cities):
    results, out = cities
    rows = {row["model"]: row for row in bench_json("leaderboard", "--overall", "--out", out)}
    mrr = results.pivot_table("mrr", "model", "dataset")
    expected = mrr.rank(ascending=False).mean(axis=1).sort_values()
    assert [(name, row["mean_rank"]) for name, row in rows.items()] == [*expected.items(), ("markov", None)]
    assert rows["itemknn"]["values"] == pytest.approx(mrr.loc["itemknn"].to_dict())
    assert rows["popularity"]["p"] < 0.05 > rows["popularity"]["friedman_p"]
    text = bench("leaderboard", "--overall", "--out", out, "--format", "markdown").stdout
    assert all(words in text for words in ("Friedman", "mean rank", "city5", "not ranked"))
    assert (
        api.leaderboard(overall=True, metrics="km@1", out=out).dropna(subset="mean_rank")["model"].iloc[-1]
        == "popularity"
    )
    with pytest.raises(InputError, match="two or more datasets"):
        api.leaderboard(overall=True, dataset="city0", out=out)


def test_any_cut_off_comes_from_the_stored_ranks(cities):
    options = {"dataset": "city0", "out": cities[1]}
    rows = api.leaderboard(metrics=["ndcg@7", "map", "recall@5", "acc@3"], **options)
    assert rows["map"].tolist() == pytest.approx(rows["mrr"].tolist())
    assert rows["recall@5"].tolist() == rows["acc@5"].tolist()
    assert ((rows["acc@1"] < rows["ndcg@7"]) & (rows["ndcg@7"] < rows["ndcg@10"])).all()
    assert rows["p"].iloc[-1]["ndcg@7"] < 0.05
    gap = api.compare("markov", "popularity", metric="ndcg@7", **options).loc[0, "difference"]
    assert gap == pytest.approx(np.subtract(*rows.set_index("model").loc[["markov", "popularity"], "ndcg@7"]))
    long = api.results(metrics="ndcg@7", **options)
    assert long.groupby("model")["value"].mean().to_dict() == pytest.approx(
        dict(zip(rows["model"], rows["ndcg@7"], strict=True))
    )


def test_a_users_metric_is_tested_like_ours(cities):
    assert len(RBP.read_text().splitlines()) < 40
    words = ("--metric", f"{RBP}:rbp@1", "--metric", f"{RBP}:rbp", "--dataset", "city0", "--out", cities[1])
    rows = bench_json("leaderboard", *words)
    assert all(row["metrics"]["rbp@1"] == pytest.approx(0.2 * row["metrics"]["acc@1"]) for row in rows)
    assert rows[-1]["p"]["rbp"] < 0.05
    misses = Metric(lambda ranks: ranks.hits == 0, name="misses", lower_is_better=True).at(5)
    table = api.leaderboard(metrics=misses, dataset="city0", out=cities[1])
    assert table.loc[table["misses@5"].idxmin(), "model"] == table.loc[0, "reference"]


def test_latex_is_ready_for_a_paper(cities):
    options = {"dataset": "city0", "out": cities[1], "metrics": ["ndcg@5", "km@1"]}
    rows, text = api.leaderboard(**options).set_index("model"), api.latex(ours="itemknn", **options)
    assert all(words in text for words in ("{ItemKNN", "& NDCG@5 &", "Next-POI recommendation on city0"))
    assert rows.loc["markov", "seeds"] == 2
    assert r"\pm$" not in text
    own, others = rows.loc["itemknn"], rows.drop("itemknn")
    expected = [own["ndcg@5"] / others["ndcg@5"].max() - 1, 1 - own["km@1"] / others["km@1"].min()]
    (line,) = re.findall(r"textit\{Improvement\}.*", text)
    assert [float(each) / 100 for each in re.findall(r"[-+][\d.]+", line)] == pytest.approx(expected, abs=6e-4)


def test_the_improvement_is_that_of_the_users_own_model_under_its_title(town_csv):
    mine = write_model(".", "mine", fit="self.counts = context.rng.random(train.n_pois)", body='title = "Geo&Net"')
    api.run([mine, "frequency"], dataset=town_csv, tasks="next", seeds=2)
    text = api.latex(metrics="mrr")
    assert r"Improvement: that of Geo\&Net" in text
    assert re.search(r"Improvement\}\} & \$-", text)
    assert text.count(r"\pm$") == 1
