"""What every protocol promises, and what each one does."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench import api
from bench.audit.town import planted_town
from bench.errors import InputError
from bench.protocol import TEST, TRAIN, UNUSED, VALIDATION, Protocol
from bench.protocol.problem import make_problem, make_problems
from bench.protocol.registry import builtin_protocols, choose_protocol
from support import DAY, HOUR, ROOT, dataset_of, split_of

LAST_WEEK = ROOT / "docs/examples/last_week.py"


def random_log(seed):
    """It has equal times, repeated rows, users with one check-in, and a split and trajectories drawn at random."""
    rng = np.random.default_rng(seed)
    count = rng.integers(600, 1200)
    rows = pd.DataFrame(
        {
            "user": np.minimum(rng.geometric(0.08, count), 60),
            "poi": np.minimum(rng.geometric(0.05, count), 80),
            "time": rng.integers(30 * DAY // (step := rng.choice([1, HOUR, 6 * HOUR])), size=count) * step,
        }
    )
    rows = pd.concat([rows, rows.sample(40, random_state=seed)], ignore_index=True)
    rows["part"] = rng.choice(3, len(rows), p=[0.7, 0.15, 0.15])
    if seed % 2:
        rows["trajectory"] = rows["time"] // (10 * DAY)
    return dataset_of(rows)


def visits(log, rows):
    return set(zip(log.user[rows], log.poi[rows], log.time[rows], strict=True))


@pytest.mark.parametrize("name", [*builtin_protocols(), pytest.param(LAST_WEEK, id="last_week")])
@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(
    seed=st.integers(0, 10**6),
    task=st.sampled_from(["next", "topk"]),
    target_time=st.booleans(),
    core=st.sampled_from([None, 3]),
    negatives=st.sampled_from([None, 7]),
)
def test_no_held_out_row_trains_and_no_query_sees_its_target(name, seed, task, target_time, core, negatives):
    dataset = random_log(seed)
    for problem in make_problems(dataset, choose_protocol(name, 1, target_time, core, negatives), task):
        split, train = problem.split, problem.train
        training = visits(dataset.log, split.dataset_rows[split.rows(TRAIN)])
        assert train.time.tolist() == split.log.time[split.rows(TRAIN)].tolist()
        assert not training & visits(dataset.log, split.dataset_rows[split.part != TRAIN])
        assert len(train.vocabulary.user_ids) == train.n_users == len(set(train.user))
        for part, held_out in ((VALIDATION, problem.validation), (VALIDATION, problem.selection), (TEST, problem.test)):
            queries, query, visible = held_out.queries, held_out.query, split.rows_through(part)
            targets = visible[held_out.rows]
            assert (split.part[targets] == part).all()
            assert (split.log.user[targets] == queries.user[query]).all()
            assert (split.log.poi[targets] == held_out.poi).all()
            is_listed = held_out.poi < train.n_pois
            assert held_out.is_ranked(query[is_listed], held_out.poi[is_listed]).all()
            if task == "topk":
                assert queries.log is train
                continue
            assert queries.log.time.tolist() == split.log.time[visible].tolist()
            assert ((queries.last < queries.cutoff) & (queries.cutoff <= held_out.rows)).all()
            history = queries.history()
            assert (history.values < queries.cutoff[history.owner]).all()
            assert (queries.log.time[queries.last] <= split.log.time[targets]).all()
        times = [split.log.time[split.rows(part)] for part in (TRAIN, VALIDATION, TEST)]
        assert split.looks_ahead or (times[0].max() <= times[1].min() and times[1].max() <= times[2].min())


def parts_by_user(rows, name):
    split = split_of(dataset_of(rows), choose_protocol(name, 1), "next")
    users = np.array(split.log.vocabulary.user_ids)[split.log.user]
    return {user: "".join("rvt"[part] for part in split.part[users == user]) for user in users}, split


def test_loo_and_per_user_cut_each_users_own_rows():
    counts = {"one": 1, "two": 2, "three": 3, "twenty": 20}
    rows = [(user, step % 3, 100 * step + len(user)) for user, count in counts.items() for step in range(count)]
    parts, split = parts_by_user(rows, "loo")
    assert parts == {"one": "r", "two": "rr", "three": "rvt", "twenty": "r" * 18 + "vt"}
    assert split.looks_ahead
    assert parts_by_user(rows, "per-user")[0] == {"one": "r", "two": "rt", "three": "rrt", "twenty": "r" * 16 + "vvtt"}


@pytest.mark.parametrize(("folds", "first_test", "size"), [(None, 500, 100), (2, 800, 100), (10, 500, 50)])
def test_rolling_tests_successive_periods(folds, first_test, size):
    dataset = dataset_of([(step % 7, step % 11, step) for step in range(1000)])
    problems = make_problems(dataset, choose_protocol("rolling", folds=folds), "next")
    starts = range(first_test, 1000, size)
    assert [np.bincount(each.split.part).tolist() for each in problems] == [[at - size, size, size] for at in starts]
    assert not any(each.split.looks_ahead for each in problems)
    is_strict = problems[-1].digest == make_problem(dataset, choose_protocol(), "next").digest
    assert is_strict == (size == 100)


def test_rolling_pools_its_folds_by_user(town_csv):
    (run,) = api.run("lstm", dataset=town_csv, protocol="rolling", folds=2, settings={"epochs": 2}).to_dict("records")
    assert [(epoch["fold"], epoch["epoch"]) for epoch in run["history"]] == [(0, 1), (0, 2), (1, 1), (1, 2)]
    strict = api.run("lstm", dataset=town_csv, settings={"epochs": 2}).iloc[0]
    earlier, last = api.results(protocol="rolling", metrics="mrr", by_fold=True)["value"]
    assert last == pytest.approx(strict["mrr"])
    share = strict["queries"] / run["queries"]
    assert run["mrr"] == pytest.approx(share * last + (1 - share) * earlier)
    assert run["validation"] != strict["validation"]


def test_the_core_is_taken_repeatedly():
    core = [(user, poi, time) for time, (user, poi) in enumerate([(u, p) for u in "ab" for p in "xy"] * 5)]
    # Without the rare z, c has too few; and without c, so has w.
    chain = [("c", "z", 30), ("c", "w", 31), ("c", "w", 32), ("a", "w", 33)]
    split = split_of(dataset_of(core + chain), choose_protocol(min_poi_checkins=1, core=3), "next")
    assert (len(split.log), split.looks_ahead) == (len(core), True)
    with pytest.raises(InputError, match="--core 11 leaves no check-in"):
        split_of(dataset_of(core + chain), choose_protocol(core=11), "next")


@pytest.mark.parametrize("task", ["next", "topk"])
def test_negatives_are_distinct_even_and_the_same_every_time(task):
    test, again = (make_problem(planted_town(), choose_protocol("strict", 2, negatives=20), task).test for _ in "12")
    assert (test.candidates != again.candidates).nnz == 0
    negatives = (test.candidates > test.target_matrix()).toarray()
    assert (negatives.sum(axis=1) == 20).all()
    assert negatives.sum(axis=0).std() < 1.5 * np.sqrt(negatives.sum(axis=0).mean())
    assert test.masked is None or not (negatives & test.masked.toarray()).any()


def test_negatives_make_a_leaderboard_of_their_own_and_enough_of_them_are_the_catalogue(town_csv):
    mrr = {n: api.run("frequency", dataset=town_csv, tasks="next", negatives=n)["mrr"].item() for n in (None, 5, 9999)}
    assert mrr[5] > mrr[9999] == mrr[None]
    assert sorted(api.leaderboard()["negatives"]) == [0, 5, 9999]
    assert "5 sampled negatives" in api.latex()


def test_a_users_protocol_gets_its_own_leaderboard_for_each_split(town_csv):
    assert len(LAST_WEEK.read_text().splitlines()) < 40
    Path("mine.py").write_text(LAST_WEEK.read_text())
    result = api.run("frequency", dataset=town_csv, tasks="next", protocol="mine.py").iloc[0]
    times = pd.read_csv(town_csv)["time"]
    assert (result["protocol"], result["looks_ahead"]) == ("last-week", False)
    assert 0.5 < result["queries"] / (times > times.max() - 7 * DAY).sum() <= 1
    Path("mine.py").write_text(LAST_WEEK.read_text().replace("weeks_left == 1", "weeks_left.isin([1, 2])"))
    api.run("frequency", dataset=town_csv, tasks="next", protocol="mine.py")
    assert api.leaderboard(protocol="last-week")["board"].nunique() == 2


def test_a_split_that_trains_on_later_rows_is_marked_unasked():
    backwards = Protocol(name="backwards", summary="", split=lambda rows: TEST - 3 * np.arange(len(rows)) // len(rows))
    assert split_of(planted_town(), backwards, "next").looks_ahead


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"split": lambda rows: [TRAIN, TEST]}, "the shape"),
        ({"split": lambda rows: ["train"] * len(rows)}, "values such as"),
        ({"split": lambda rows: np.full(len(rows), UNUSED + 1)}, "numbers from 4"),
        ({"split": lambda rows: np.full(len(rows), TRAIN)}, "validation part"),
        ({"split": lambda rows: rows.typo}, "AttributeError in .*test_protocols.py, line"),
        ({"name": "loo"}, "belongs to a built-in protocol"),
    ],
)
def test_a_faulty_protocol_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        make_problem(planted_town(), choose_protocol(replace(choose_protocol(), **{"name": "mine"} | changes)), "next")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 3}, "takes no --folds"),
        ({"wanted": "rolling", "folds": 51}, "at most 50"),
        ({"negatives": 0}, "at least 1"),
        ({"wanted": "leave"}, "Choose from: given, loo"),
        ({"wanted": "none.py"}, "no protocol file"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        choose_protocol(**options)


def test_our_defaults_from_nyc_serve_no_protocol_that_tests_on_their_validation_data(nyc):
    strict, loo = (api.run("markov", dataset=nyc.path, protocol=name).iloc[0] for name in ("strict", "loo"))
    assert (bool(strict["tuning"]), bool(loo["tuning"])) == (True, False)
    assert strict["settings"] != loo["settings"]
    assert "without its tuned defaults" in loo["note"]
