"""What it is like to write a model: classes from a notebook, the debugger, side data, and messages."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bench import api
from bench.errors import InputError
from bench.kit import Model
from support import bench, write_model

CELL = """
from __future__ import annotations
import numpy as np
from bench import api
from bench.kit import Model, Settings

SIGN = {sign}

def weigh(visits):
    return SIGN * visits

class Knobs(Settings):
    prior: float = 0.01

class Habit(Model):
    settings: Knobs
    tasks = ("next",)

    def __init__(self, settings):
        super().__init__(settings)

    def fit(self, train, context):
        self.prior = self.settings.prior * train.popularity / train.popularity.max()

    def score(self, queries):
        return weigh(queries.sum_by_poi(queries.history())) + self.prior

run = api.run(Habit, dataset="{data}", settings={{"prior": 0.5}}).iloc[0]
print(json.dumps([run["model"], run["leak_guard"], bool(run["reused"]), run["mrr"]]))
"""


def notebook(*cells):
    """Run cells as a kernel does: in a `__main__` that has no file, each under a name of its own."""
    kernel = "import json, sys\nfor n, cell in enumerate(sys.argv[1:]): exec(compile(cell, f'<{n}>', 'exec'))"
    done = subprocess.run([sys.executable, "-c", kernel, *cells], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_a_class_from_a_cell_is_keyed_on_all_that_it_names(town_csv):
    good, bad = (CELL.format(sign=sign, data=town_csv.as_posix()) for sign in (1, -1))
    audit = "print(json.dumps(bool(api.audit(Habit)['passed'].all())))"
    first, audited, again, edited = notebook(good, audit, "\n\n" + good, bad)
    assert (first[:3], audited, again[2], edited[2]) == (["Habit", "passed", False], True, True, False)
    assert edited[3] < 0.1 < first[3]
    assert notebook(good) == [again]
    assert api.leaderboard()[["mrr", "outdated"]].to_numpy().tolist() == [[first[3], False]]


SEEN = {}


class Hoarder(Model):
    """It keeps the longest log that it has met outside itself, and reads each target there."""

    tasks = ("next",)

    def fit(self, train, context):
        SEEN["log"] = train

    def score(self, queries):
        log = SEEN["log"] = max(SEEN["log"], queries.log, key=len)
        following = np.full(len(log), log.n_pois)
        following[log.previous[log.previous >= 0]] = log.poi[log.previous >= 0]
        return np.eye(log.n_pois + 1)[following[queries.last], :-1]


@pytest.mark.parametrize("options", [{}, {"protocol": "loo"}, {"protocol": "rolling", "negatives": 20}], ids=str)
def test_the_guard_stops_a_class_under_any_protocol(town_csv, options):
    (result,) = api.run(Hoarder, dataset=town_csv, **options).to_dict("records")
    assert (result["status"], "leak guard" in result["reason"]) == ("failed", True)
    assert not SEEN


def test_our_own_class_is_our_own_model(town_csv):
    from poimark_baselines.markov import Markov

    api.run("markov", dataset=town_csv)
    assert api.run(Markov, dataset=town_csv)["reused"].all()


def test_breakpoint_stops_in_the_model_and_nothing_is_stored(town_csv):
    model = write_model(".", "mine", fit="breakpoint()")
    typed = "p 'rows', len(train)\nc\n"
    done = bench("run", model, "--dataset", town_csv, "--debug", input=typed, env=os.environ | {"PYTHONBREAKPOINT": ""})
    assert done.returncode == 0, done.stderr
    assert "('rows', 24" in done.stdout
    assert "mrr" in done.stdout
    assert not Path("results").exists()


def test_debugging_raises_in_the_caller_and_sees_each_edit(town_csv):
    path = list(sys.path)
    with pytest.raises(ZeroDivisionError):
        api.run(write_model(".", "mine", fit="1 / 0"), dataset=town_csv, debug=True)
    model = write_model(".", "mine", fit="context.log(process=os.getpid())")
    debugged, usual = (api.run(model, dataset=town_csv, debug=debug).iloc[0] for debug in (True, False))
    assert debugged["history"][0]["process"] == os.getpid() != usual["history"][0]["process"]
    assert (debugged["mrr"], usual["reused"], sys.path) == (usual["mrr"], False, path)


def test_each_epochs_loss_and_validation_figure_are_stored(town_csv):
    for is_reused in (False, True):
        result = api.run("fpmc", dataset=town_csv, settings={"epochs": 4, "validate_every": 2}).iloc[0]
        history = pd.DataFrame(result["history"]).set_index("epoch")
        assert result["reused"] == is_reused
        assert history["loss"].is_monotonic_decreasing
        assert history["validation"].dropna().index.tolist() == [2, 4]
        assert history.loc[result["best_epoch"], "validation"] == result["validation"]["mrr"]


def test_a_model_attaches_its_own_data_by_id_and_name(town_csv):
    town = pd.read_csv(town_csv)
    town.assign(poi_name="Place " + town["poi"].astype(str)).to_csv("named.csv", index=False)
    fit = "self.counts = np.array([name == 'Place 7' for name in train.vocabulary.poi_names], float); "
    fit += "self.counts[train.vocabulary.poi_numbers([21])] = 2"
    model = write_model(".", "mine", fit=fit)
    api.run(model, dataset="named.csv", save_top=2)
    assert api.predictions(model).groupby("rank")["poi"].agg(set).tolist() == [{"21"}, {"7"}]
    api.fit(model, dataset="named.csv", to="saved", allow=town["poi"].astype(str))
    assert api.load("saved", model=model).recommend("0", top=1)["poi"].tolist() == ["21"]
    town.assign(poi_name="Other").to_csv("named.csv", index=False)
    assert not api.run(model, dataset="named.csv")["reused"].any()


HEAD = "from bench.kit import Model, Settings\nclass Knobs(Settings):\n    reach: int = 1\nclass Mine(Model):\n"
FIT, SCORE = "    def fit(self, train, context): self.settings.reach\n", "    def score(self, queries): pass\n"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (FIT, "Mine in .*mine.py must define `score`"),
        ("    pass", "must define `fit` and `score`"),
        ("    settings = Knobs\n" + FIT + SCORE, "write `settings: Knobs`"),
        ("    settings: dict\n" + FIT + SCORE, "must be a subclass of bench.kit.Settings"),
    ],
)
def test_what_a_model_lacks_is_named(town_csv, body, message):
    Path("mine.py").write_text(HEAD + body)
    with pytest.raises(InputError, match=message):
        api.run("mine.py", dataset=town_csv)


def test_a_settings_class_that_the_model_does_not_name_is_named(town_csv):
    Path("mine.py").write_text(HEAD + FIT + SCORE)
    assert "Add `settings: Knobs`" in api.run("mine.py", dataset=town_csv, tasks="next").loc[0, "reason"]
    with pytest.raises(InputError, match="`settings: MySettings`"):
        api.run("mine.py", dataset=town_csv, settings={"reach": 2})
