"""`export`, `score` and `--save-top`."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bench import api
from bench.errors import InputError
from support import ROOT, bench_json

FOLDER = "exported"


def exported(name, fold=""):
    return pd.read_parquet(Path(FOLDER, fold, f"{name}.parquet"))


@pytest.mark.parametrize(
    "options",
    [
        {"tasks": "next"},
        {"tasks": "topk"},
        {"tasks": "next", "protocol": "loo", "negatives": 30},
        {"tasks": "topk", "protocol": "rolling", "folds": 2},
    ],
    ids=str,
)
def test_markovs_lists_give_its_own_metrics_exactly(town_csv, options):
    options |= {"dataset": town_csv}
    own = api.run("markov", save_top=20, **options).iloc[0]
    files, lists = api.export(FOLDER, **options), api.predictions("markov")
    queries = pd.concat(pd.read_parquet(file) for file in files if file.stem == "queries").query("part == 'test'")
    assert dict(zip(lists["query"], lists["user"], strict=True)) == dict(
        zip(queries["query"], queries["user"], strict=True)
    )
    names = [name for name in own.index if name.partition("@")[2] in ("1", "5", "10", "20")]
    assert len(names) >= 8
    for order in ("rank", "score"):
        lists[["query", "poi", order]].sample(frac=1, random_state=0).to_csv("lists.csv", index=False)
        outside = api.score("lists.csv", name="outside", **options).iloc[0]
        assert (outside["board"], outside["external"]) == (own["board"], True)
        assert outside[names].to_dict() == own[names].to_dict()
    assert api.leaderboard(metrics="map@7")["map@7"].nunique() == 1


def test_the_manuals_outside_system_ranks_as_counting_does(town_csv):
    assert bench_json("export", "--to", FOLDER, "--dataset", town_csv)["test_queries"] > 100
    subprocess.run([sys.executable, ROOT / "docs/examples/outside.py", FOLDER, "answers.csv"], check=True)
    (outside,) = bench_json("score", "answers.csv", "--name", "counts", "--dataset", town_csv)
    (own,) = bench_json("run", "frequency", "--task", "next", "--dataset", town_csv)
    assert outside.keys() == own.keys()
    assert outside["metrics"]["acc@5"] == pytest.approx(own["metrics"]["acc@5"], abs=0.03)
    assert outside["validation"]["acc@5"] == pytest.approx(own["validation"]["acc@5"], abs=0.03)
    row = api.leaderboard(models="counts").iloc[0]
    assert ("external" in row["note"], row["outdated"]) == (True, False)
    assert "made outside poimark" in api.latex()


@pytest.mark.parametrize("protocol", ["strict", "loo"])
@pytest.mark.parametrize("task", ["next", "topk"])
def test_no_exported_query_can_see_its_target(town_csv, protocol, task):
    api.export(FOLDER, dataset=town_csv, protocol=protocol, tasks=task, target_time=task == "next")
    checkins, pois, queries, targets = map(exported, ("checkins", "pois", "queries", "targets"))
    assert checkins["row"].tolist() == list(range(len(pd.read_csv(town_csv).drop_duplicates())))
    assert set(pois["poi"]) == set(checkins["poi"])
    counts = checkins.query("part == 'train'")["poi"].value_counts()
    assert set(pois.query("in_catalogue")["poi"]) == set(counts.index[counts >= 5])
    assert queries["query"].is_unique
    asked = queries.merge(targets).merge(checkins, on=["user", "poi", "part"])
    if task == "next":
        asked = asked.query("time == target_time")
        earlier = queries.merge(checkins, on="user").query("row < cutoff").groupby("query")["time"].max()
        assert (
            earlier == queries.merge(checkins, on="user").query("time < target_time").groupby("query")["time"].max()
        ).all()
    else:
        assert set(queries["cutoff"]) == {(checkins["part"] == "train").sum()}
        assert set(checkins["part"][: queries["cutoff"][0]]) == {"train"}
    assert set(asked["query"]) == set(queries["query"])
    assert (asked["row"] >= asked["cutoff"]).all()


def test_pairs_scored_outside_give_the_models_own_figures(town_csv):
    own = api.run("popularity", dataset=town_csv, tasks=["topk", "ctr"], save_top=1000).iloc[1]
    api.export(FOLDER, dataset=town_csv, tasks="ctr")
    score = api.predictions("popularity").groupby("poi")["score"].first()
    pairs = exported("candidates").assign(score=lambda pairs: pairs["poi"].map(score))
    outside = api.score(pairs, name="outside", dataset=town_csv, tasks="ctr").iloc[0]
    assert outside[["auc", "f1", "auc_nearby"]].to_dict() == own[["auc", "f1", "auc_nearby"]].to_dict()


@pytest.fixture
def one_query(town_csv):
    """The id of a test query, its target, another catalogue POI, and a function that gives the target's rank."""
    api.export(FOLDER, dataset=town_csv)
    listed = exported("pois").query("in_catalogue")["poi"]
    query, target = exported("targets").merge(listed).iloc[0]

    def rank_in(pois, **order):
        result = api.score(pd.DataFrame({"query": query, "poi": pois, **order}), name="it", dataset=town_csv).iloc[0]
        return round(1 / (result["mrr"] * result["queries"])) if result["mrr"] else None

    return query, target, listed[listed != target].iloc[0], rank_in


def test_ranks_by_hand(one_query, caplog):
    _, target, other, rank_in = one_query
    assert rank_in([other, target], rank=[1, 2]) == rank_in([other, target], rank=[0, 1]) == 2
    assert rank_in([other, target], score=[-np.inf, -5]) == 1
    assert rank_in([target], rank=[7]) == 7
    assert rank_in([other], rank=[1]) is None
    assert {rank_in([other, target], rank=[1, 1])} == {rank_in([target, other], rank=[1, 1])}
    assert rank_in(["invented", other, other, target, target], rank=[1, 2, 3, 4, 5]) == 2
    assert "1 of the listed places are outside the catalogue" in caplog.text
    assert "queries have no answer" in api.leaderboard().loc[0, "note"]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"protocol": "loo"}, "same data, protocol, task and options"),
        ({"query": 0}, {}, "there is no query 0"),
        ({"poi": "Cafe Luna"}, {}, "own ids, such as"),
        ({"rank": 1.5}, {}, "line 1: rank '1.5' is not a whole number"),
        ({"rank": "best"}, {}, "is not a number"),
        ({"rank": None, "note": 1}, {}, "is not a number"),
        ({}, {"tasks": "ctr"}, "needs a column `score`"),
        ({}, {"tasks": ["next", "topk"]}, "one --task"),
        ({}, {"name": "Markov"}, "one of poimark's models"),
    ],
)
def test_bad_predictions_are_named_and_nothing_is_stored(town_csv, one_query, change, options, message):
    table = pd.DataFrame([{"query": one_query[0], "poi": one_query[1], "rank": 1} | change])
    with pytest.raises(InputError, match=message):
        api.score(table, dataset=town_csv, **{"name": "it"} | options)
    assert not Path("results").exists()


def test_an_export_replaces_only_an_earlier_export(town_csv):
    api.export(FOLDER, dataset=town_csv, protocol="rolling", negatives=5)
    assert len(exported("candidates", "fold-4")) > 0
    written = api.export(FOLDER, dataset=town_csv)
    assert set(Path(FOLDER).rglob("*")) == set(written)
    pd.read_csv(town_csv).to_parquet("checkins.parquet")
    with pytest.raises(InputError, match="not from an earlier export"):
        api.export(".", dataset=town_csv)
    assert len(pd.read_parquet("checkins.parquet").columns) == len(pd.read_csv(town_csv).columns)


def test_saved_lists_show_which_queries_went_wrong(town_csv):
    def run(**options):
        return api.run("markov", dataset=town_csv, tasks="next", **options).iloc[0]

    run()
    with pytest.raises(InputError, match="--save-top"):
        api.predictions("markov")
    result = run(save_top=3)
    assert (result["reused"], run(save_top=3)["reused"]) == (False, True)
    lists = api.predictions("markov")
    best = lists.query("rank == 1")
    assert (len(lists), best["hit"].mean()) == (3 * result["queries"], pytest.approx(result["acc@1"]))
    assert (lists["hit"] == (lists["poi"] == lists["target"])).all()
    assert (1 / best["target_rank"]).mean() == pytest.approx(result["mrr"])
    (file,) = Path("results/predictions").iterdir()
    assert os.name != "posix" or not file.stat().st_mode & 0o077
