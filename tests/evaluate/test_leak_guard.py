import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bench import api
from bench.evaluate.harness import Harness
from bench.evaluate.leaks.guard import LeakGuard
from bench.evaluate.leaks.order import find_swap
from bench.protocol.problem import make_problem
from bench.protocol.registry import choose_protocol
from bench.registry import find_model, registered_models
from bench.run.store import Store
from leaky import HONEST, LEAKS, write_leaky
from support import ROOT, bench, graded, model_of, write_model


def verdicts(names, dataset, **options):
    results = api.run([write_leaky(".", name) for name in names], dataset=dataset, **options)
    return results.set_index("model")["reason"].to_dict()


def assert_only_leaks_are_stopped(dataset, leaks=LEAKS, **options):
    reasons = verdicts([*leaks, *HONEST], dataset, **options)
    assert {name for name, reason in reasons.items() if "leak guard stopped" in reason} == set(leaks), reasons
    assert set(api.leaderboard()["model"]) == set(HONEST), reasons


def test_each_kind_of_leak_fails_a_plain_run_and_no_honest_model_does(awkward_csv):
    assert_only_leaks_are_stopped(awkward_csv)


@pytest.mark.full
def test_the_same_on_new_york(real_data):
    assert_only_leaks_are_stopped(real_data("dataset_TSMC2014_NYC.txt"))


@pytest.mark.parametrize("options", [{"target_time": True}, {"protocol": "published"}])
def test_the_other_protocols_are_guarded(awkward_csv, options):
    reasons = verdicts(["off_by_one", "cached_counts", "breaks_ties", "rounds_by_batch"], awkward_csv, **options)
    assert [name for name, reason in reasons.items() if not reason] == ["rounds_by_batch"]


def test_the_message_names_a_query_of_the_data_and_what_differed(town_csv):
    done = bench("run", write_leaky(".", "off_by_one"), "markov", "--dataset", town_csv)
    found = re.search(r"query of user (\S+) after row \S+ \((.+?) UTC\) ranks its target, POI (\S+) at 1 ", done.stdout)
    visits = pd.read_csv(town_csv).query(f"user == {found[1]}")
    later = visits[visits["time"] > pd.Timestamp(found[2]).timestamp()]
    assert (done.returncode, later["poi"].iloc[0]) == (1, int(found[3]))
    assert api.leaderboard()["model"].tolist() == ["markov"]


def test_a_leak_voids_its_study(town_csv):
    path = write_leaky(".", "off_by_one")
    path.write_text(path.read_text().replace("1000 * target", "1000 * target * (self.settings.x > 0.1)"))
    for _ in range(2):
        study = api.tune(path, dataset=town_csv, trials=5).iloc[0]
        assert (study["status"], "leak guard" in study["reason"]) == ("failed", True)
        assert Store("results").tunings() == []


def test_a_model_cannot_swallow_the_verdict_or_open_the_data(town_csv):
    swallows = write_leaky(".", "cached_while_validating")
    caught = "with __import__('contextlib').suppress(Exception): context.validate()"
    swallows.write_text(swallows.read_text().replace("context.validate()", caught))
    opens = write_model(".", "opens", fit=f"import pandas; pandas.read_csv({str(town_csv)!r})")
    assert all("leak guard" in reason for reason in api.run([swallows, opens], dataset=town_csv)["reason"])


def test_pairs_give_no_label_away(town_csv):
    by_position = "tasks = ('ctr',); score_pairs = lambda self, queries, query, poi: -(np.arange(len(poi)) % 4)"
    by_company = (
        "tasks = ('ctr',); score_pairs = lambda self, queries, query, poi: np.bincount(query)[query] * (poi % 7)"
    )
    assert (
        0.35
        < api.run(write_model(".", "one", body=by_position), dataset=town_csv, leak_guard=False)["auc"].item()
        < 0.65
    )
    assert "other pairs" in api.run(write_model(".", "two", body=by_company), dataset=town_csv)["reason"].item()


def test_without_the_guard_a_row_says_so_and_serves_no_guarded_run(town_csv):
    path = write_leaky(".", "off_by_one")
    assert api.run(path, dataset=town_csv, leak_guard=False)["mrr"].item() > 0.7
    assert api.leaderboard()["note"].item() == "not checked for leaks"
    assert api.run(path, dataset=town_csv)["status"].item() == "failed"


@pytest.mark.parametrize("name", ["draws_at_random", "caches_by_log"])
def test_the_guard_changes_no_figure(town_csv, name):
    path = write_leaky(".", name)
    guarded, plain = (api.run(path, dataset=town_csv, leak_guard=on, out=str(on)).iloc[0] for on in (True, False))
    assert (guarded["mrr"], guarded["validation"]) == (plain["mrr"], plain["validation"])


def test_a_model_that_a_user_adds_to_our_folder_is_theirs(monkeypatch):
    monkeypatch.setattr("poimark_baselines.SHIPPED", ("frequency",))
    assert (find_model("frequency").is_ours, find_model("markov").is_ours) == (True, False)


def test_order_is_compared_and_not_size():
    scores = np.array([5.0, 3, 3, 0, -1e9])
    assert find_swap(scores, 2 * scores + 1) is None
    assert find_swap(scores, scores + np.array([0, 0, 1e-6, 0, 0])) is None
    assert find_swap(scores, scores + np.array([0, 0, 0.1, 0, 0])) == (1, 2)
    assert find_swap(np.array([0, 1e-9, -np.inf]), np.array([1e-9, 0, -np.inf])) == (1, 0)


@pytest.fixture(scope="module")
def last_weeks(nyc):
    """New York's last ten weeks."""
    return replace(nyc, log=nyc.log.only(nyc.log.time > nyc.log.time[-1] - 70 * 86_400))


@pytest.mark.full
@pytest.mark.parametrize("name", [*registered_models(), "docs/examples/nearby.py", "docs/examples/trails/trails.py"])
def test_no_shipped_model_or_example_is_accused_on_real_data(name, last_weeks):
    if name.endswith(".py"):
        results = api.run(ROOT / name, dataset=Path(last_weeks.path))
        assert set(results["leak_guard"]) == {"passed"}
        return
    if not model_of(name).in_all:
        pytest.skip("the audit runs it, with a tiny language model")
    brief = {"epochs": 2} if "epochs" in type(model_of(name).settings).model_fields else {}
    for task in ["next", *{"topk"}.intersection(model_of(name).tasks)]:
        problem = make_problem(last_weeks, choose_protocol(), task)
        harness = Harness(model_of(name, **brief), problem, guard=(guard := LeakGuard(problem)))
        harness.fit(0)
        assert graded(harness)[task].metrics
        assert guard.seconds > 0
