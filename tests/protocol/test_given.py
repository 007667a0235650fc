"""The protocol `given`, and the data that brings its own split."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bench import api
from bench.data.datasets import load_dataset
from bench.errors import InputError
from bench.protocol.problem import make_problem
from bench.protocol.registry import choose_protocol
from support import write_model

GIVEN = choose_protocol("given")


@pytest.fixture
def rows(town_csv):
    """The town, split at other shares than `strict` would choose."""
    town = pd.read_csv(town_csv)
    return town.assign(split=pd.cut(town.index, [-1, 1800, 2300, len(town)], labels=["train", "valid", "test"]))


def problem_of(table):
    return make_problem(load_dataset(table), GIVEN, "next")


def test_getnexts_three_files_give_their_parts_and_trajectories(rows):
    """Its trajectories are five check-ins each, which no gap of 24 hours would give."""
    utc = pd.to_datetime(rows["time"], unit="s", utc=True)
    layout = pd.DataFrame(
        {
            "user_id": rows["user"],
            "POI_id": rows["poi"],
            "POI_catid": rows["category"],
            "POI_catid_code": 7,
            "POI_catname": rows["category"],
            "latitude": rows["lat"],
            "longitude": rows["lon"],
            "timezone": 60,
            "UTC_time": utc,
            "local_time": utc + pd.Timedelta(hours=1),
            "day_of_week": utc.dt.day_of_week,
            "norm_in_day_time": 0.5,
            "trajectory_id": rows["user"].astype(str) + "_" + (rows.groupby("user").cumcount() // 5).astype(str),
        }
    ).drop_duplicates(["user_id", "UTC_time"], keep=False)
    Path("getnext").mkdir()
    files = dict(
        zip(("train", "val", "test"), (each for _, each in layout.groupby(rows["split"], observed=True)), strict=True)
    )
    for name, part in files.items():
        part.to_csv(f"getnext/NYC_{name}.csv", index=False)

    problem = problem_of("getnext")
    split, test = problem.split, files["test"]
    assert np.bincount(split.part).tolist() == [len(part) for part in files.values()]
    assert split.log.opens_trajectory.sum() == sum(part["trajectory_id"].nunique() for part in files.values())
    assert problem.test.queries.depth(within_trajectory=True).tolist() == sorted_depths(test, problem)
    assert (split.log.local_time - split.log.time == 3600).all()
    assert not split.looks_ahead
    result = api.run("markov", dataset="getnext", protocol="given").iloc[0]
    assert result["queries"] == len(test) - test["trajectory_id"].nunique()
    (opener,) = api.run(
        write_model(".", "opener", fit="open('getnext/NYC_test.csv').close()"), dataset="getnext", protocol="given"
    )["reason"]
    assert "NYC_test.csv" in opener


def sorted_depths(test, problem):
    """From the file: how many check-ins of its trajectory precede each target."""
    depth = test.groupby("trajectory_id").cumcount()
    depth.index = list(zip(test["user_id"].astype(str), test["UTC_time"].map(pd.Timestamp.timestamp), strict=True))
    log, targets = problem.split.log, problem.test.rows
    users = np.array(log.vocabulary.user_ids)[log.user[targets]]
    return depth[list(zip(users, log.time[targets], strict=True))].tolist()


def test_the_released_test_file_keeps_its_own_trajectories(real_data):
    released = pd.read_csv(real_data("getnext-nyc/NYC_test.csv"))
    start = released.groupby("trajectory_id")["UTC_time"].transform("min").rank(pct=True)
    released["split"] = np.select([start <= 0.8, start <= 0.9], ["train", "val"], "test")
    problem, test = problem_of(released), released.query("split == 'test'")
    assert len(problem.test.queries) == len(test) - test["trajectory_id"].nunique()
    assert problem.split.looks_ahead


def test_a_column_in_any_spelling_or_order_gives_the_same(rows):
    spelt = rows["split"].map({"train": " Training", "valid": "DEV", "test": "Test"})
    untidy = rows.drop(columns="split").assign(SplitTag=spelt).sample(frac=1, random_state=0)
    assert problem_of(untidy).digest == problem_of(rows).digest
    assert len(problem_of(rows).train) == 1801


def test_a_row_in_two_parts_is_not_tested(rows):
    assert problem_of(pd.concat([rows.head(50).assign(split="test"), rows])).digest == problem_of(rows).digest


def test_without_validation_rows_the_end_of_training_validates(rows):
    split = problem_of(rows.assign(split=rows["split"].astype(str).replace("valid", "train"))).split
    assert np.bincount(split.part)[:2].tolist() == pytest.approx([2070, 231], abs=3)
    assert "last tenth" in split.method


def test_a_split_that_is_not_used_is_mentioned_and_changes_nothing(rows, caplog):
    plain = api.run("frequency", dataset=rows.drop(columns="split"), tasks="next").iloc[0]
    assert "--protocol given" not in caplog.text
    assert api.run("frequency", dataset=rows, tasks="next").loc[0, "board"] == plain["board"]
    assert "`split`" in caplog.text
    assert any("--protocol given" in remark for remark in api.data(rows)["remarks"])
    assert not any("given" in remark for remark in api.data(rows.assign(split="50/50"))["remarks"])


def test_two_splits_of_the_same_rows_share_no_leaderboard_and_no_tuning(rows):
    other = rows.assign(split=rows["split"].mask(rows.index.isin(range(1700, 1801)), "valid"))
    api.tune("markov", dataset=rows, protocol="given", trials=2)
    tuned, untuned = (api.run("markov", dataset=each, protocol="given").iloc[0] for each in (rows, other))
    assert tuned["board"] != untuned["board"]
    assert (bool(tuned["tuning"]), bool(untuned["tuning"])) == (True, False)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.drop(columns="split"), "has none"),
        (lambda rows: rows.assign(split=rows["split"].astype(str).mask(rows.index == 9, "tset")), "line 10.*'tset'"),
        (lambda rows: rows.assign(split=rows["split"].mask(rows.index == 9)), "line 10.*empty"),
        (lambda rows: rows.query("split != 'test'"), "test part"),
    ],
)
def test_a_bad_split_is_named(rows, change, message):
    with pytest.raises(InputError, match=message):
        problem_of(change(rows))
