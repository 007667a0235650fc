"""What a protocol must not give away, and what it must keep alike."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bench import api
from bench.data.datasets import load_dataset
from bench.data.registry import find_dataset
from bench.data.source import Source
from bench.errors import InputError
from bench.evaluate.metrics.lists import CATEGORY_HIT
from bench.evaluate.slices import slice_targets
from bench.protocol.numbering import whole_log
from bench.protocol.problem import make_problem
from bench.protocol.registry import choose_protocol
from support import DAY, dataset_of, fitted, write_model, write_tunable

START = 1_700_006_400


def test_dates_alone_have_no_order_to_learn():
    """Each day, a user goes to four of their six places in random order."""
    rng = np.random.default_rng(0)
    rows = [
        (user, f"{user}-{place}", START + day * DAY, step * 3600)
        for user in range(12)
        for day in range(80)
        for step, place in enumerate(rng.permutation(6)[:4])
    ]
    mrr = []
    for has_clock in (False, True):
        dataset = dataset_of([(user, poi, day + has_clock * hour) for user, poi, day, hour in rows])
        problem = make_problem(dataset, choose_protocol(), "next")
        mrr.append(fitted("markov", problem).measure(problem.test)["mrr"])
    assert mrr[0] == pytest.approx(mrr[1], abs=0.05)
    assert max(mrr) < 0.5


@pytest.fixture
def with_friends(town_csv):
    Path("town").mkdir()
    Path("town/checkins.csv").write_bytes(town_csv.read_bytes())

    def count(friends, protocol="strict", **reading):
        Path("town/friends.csv").write_text(friends)
        dataset = load_dataset(Source("town", **reading))
        assert len(whole_log(dataset, choose_protocol())[0].friends) == len(dataset.log.friends)
        return len(make_problem(dataset, choose_protocol(protocol), "topk").train.friends)

    return count


def test_strict_keeps_only_friendships_known_to_be_older(with_friends, caplog):
    """The town's training period is from 15 November to 9 December 2023."""
    undated = "user,friend\n1,2\n3,4\n"
    assert (with_friends(undated), with_friends(undated, "published")) == (0, 2)
    api.run("popularity", dataset="town")
    assert "leaves out 2 friendships" in caplog.text
    assert [with_friends(undated, friends_before=day) for day in ("2023-12-01", "2024-01-01")] == [2, 0]
    assert with_friends("user,friend,since\n1,2,2023-01-05\n3,4,2023-12-14\n5,6,\n4,3,2023-12-20\n") == 1
    with pytest.raises(InputError, match="takes a day like"):
        with_friends(undated, friends_before="last year")


def test_categories_are_the_same_if_they_share_a_name():
    kinds = ["Bar|Pub", "Bar", "pub", "Gym", "Gym|Spa", "Spa"]
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"user": rng.integers(60, size=1500), "poi": rng.integers(120, size=1500), "time": range(1500)})
    problem = make_problem(dataset_of(rows.assign(category=np.take(kinds, rows["poi"] % 6))), choose_protocol(), "topk")
    catalogue, pairs = problem.train.catalogue, problem.test.pairs.poi
    names = np.array(catalogue.category_names)[catalogue.category]
    drawn = set(zip(names[pairs[:, 0]], names[pairs[:, 3]], strict=True))
    assert {other for own, other in drawn if own == "Bar|Pub"} == {"Bar|Pub", "Bar", "pub"}
    assert {other for own, other in drawn if own == "Bar"} == {"Bar|Pub", "Bar"}
    problem = make_problem(dataset_of(rows.assign(category=np.take(kinds, rows["poi"] % 6))), choose_protocol(), "next")
    lists = np.full((len(problem.test.queries), 10), np.flatnonzero(names == "Bar|Pub")[0])
    expected = (rows["poi"].to_numpy()[problem.test.rows] % 6 < 3).mean()
    assert CATEGORY_HIT.measure(lists, problem).mean() == pytest.approx(expected)


def test_the_tail_can_be_hit(town):
    test = town["next"].test
    slices = slice_targets(town["next"], test.query, test.poi)
    assert (test.poi[slices["tail POI"]] < town["next"].train.n_pois).all()
    assert (sum(slices[name].astype(int) for name in ("head POI", "tail POI", "unseen POI")) == 1).all()


def test_a_files_name_chooses_no_pipeline(town_csv):
    Path("nyc.csv").write_bytes(town_csv.read_bytes())
    assert api.data("nyc.csv", protocol="published")["tasks"]["next"]["pipeline"] == "STHGCN's pipeline"


def test_defaults_chosen_on_test_rows_are_refused_in_any_export(town_csv):
    model = write_tunable(".")
    api.tune(model, dataset=town_csv, trials=2, tasks="topk", adopt=True)
    with pytest.raises(InputError, match="test data here"):
        api.run(model, dataset=pd.read_csv(town_csv).drop(columns="category"), tasks="topk", protocol="published")


def test_new_yorks_rows_get_its_split_however_they_arrive(nyc):
    log = nyc.log
    frame = pd.DataFrame(
        {"user": np.take(log.user_ids, log.user), "poi": np.take(log.poi_ids, log.poi), "time": log.time}
    )
    for source in (Source(frame), Source(nyc.path, bbox=[-80, -179, 80, 179])):
        dataset = load_dataset(source)
        assert (dataset.origin, len(make_problem(dataset, choose_protocol("published"), "next").test.poi)) == (
            "official",
            1350,
        )


def test_published_figures_stand_only_beside_their_own_question(town_csv, monkeypatch):
    official = replace(load_dataset(town_csv), origin="official", spec=find_dataset("tky"))
    monkeypatch.setattr("bench.run.runner.load_dataset", lambda source: official)
    figures = "published = {'tky': {'mrr': 0.5}}"
    models = [
        write_model(".", "plain", body=figures),
        write_model(".", "told", body=f"{figures}; published_with_target_time = True"),
    ]
    for options, expected in (({}, {"plain"}), ({"target_time": True}, {"told"}), ({"min_poi_checkins": 5}, set())):
        results = api.run(models, protocol="published", **options)
        assert set(results.loc[results["published"].map(bool), "model"]) == expected
