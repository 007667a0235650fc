"""What gives a new result, and what does not."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bench import api
from bench.data.datasets import load_dataset
from bench.kit.processor import reduced_precision
from bench.protocol.problem import make_problem
from bench.protocol.registry import choose_protocol
from bench.run.test_sets import make_test_sets
from support import ROOT, bench, bench_json, write_model, write_tunable


def one_row():
    (row,) = api.leaderboard().to_dict("records")
    return row


@pytest.fixture
def checkout(tmp_path):
    """A copy of poimark that can be edited, and a function that runs a command with it."""
    site = tmp_path / "site"
    for name, package in {"bench": "bench", "models": "poimark_models", "baselines": "poimark_baselines"}.items():
        shutil.copytree(ROOT / name, site / package)
    return site, lambda *words: bench_json(*words, env=os.environ | {"PYTHONPATH": str(site)})


def edit(path, old, new):
    assert old in path.read_text("utf-8")
    path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")


def test_rewording_outdates_nothing_and_a_version_does(checkout, town_csv):
    site, command = checkout
    child = Path("child.py")
    child.write_text("from poimark_baselines.markov import Markov\n\n\nclass Child(Markov):\n    pass\n")
    words = ("run", "markov", "frequency", child, "--task=next", "--dataset", town_csv)
    command(*words)
    reworded = 0
    for path in (site / "bench").rglob("*.py"):
        text, count = re.subn(r"(Error\(\s*f?\")", r"\1Sorry. ", path.read_text("utf-8"))
        if count:
            reworded += path.write_text(text, "utf-8") > 0
    assert reworded > 30
    assert not any(row["outdated"] for row in command("leaderboard"))
    assert all(result["reused"] for result in command(*words))
    edit(site / "poimark_baselines/markov.py", "version = 1", "version = 2")
    assert {row["model"] for row in command("leaderboard") if row["outdated"]} == {"markov", "child"}
    assert {result["model"] for result in command(*words) if not result["reused"]} == {"markov", "child"}
    edit(site / "bench/registry/versions.py", "HARNESS_VERSION = ", "HARNESS_VERSION = 1")
    assert all(row["outdated"] for row in command("leaderboard"))


WAYS_TO_A_HELPER = {
    "sys.path": "import sys; sys.path.append({folder!r}); from helper import POWER",
    "importlib": "import runpy; POWER = runpy.run_path({folder!r} + '/helper.py')['POWER']",
    "PYTHONPATH": "import importlib; POWER = importlib.import_module('helper').POWER",
}


@pytest.mark.parametrize("way", WAYS_TO_A_HELPER)
def test_editing_a_helper_gives_a_new_result_however_it_is_reached(way, town_csv, tmp_path_factory, monkeypatch):
    helper = tmp_path_factory.mktemp("elsewhere") / "helper.py"
    helper.write_text("POWER = +1\n")
    subprocess.run([sys.executable, "-m", "py_compile", helper], check=True)
    if way == "PYTHONPATH":
        monkeypatch.syspath_prepend(helper.parent)
    fit = f"{WAYS_TO_A_HELPER[way].format(folder=str(helper.parent))}; self.counts = 1.0 * train.popularity * POWER"
    model = write_model(".", "mine", fit=fit)
    first = api.run(model, dataset=town_csv, seeds=2)
    assert api.run(model, dataset=town_csv)["reused"].all()
    status = helper.stat()
    helper.write_text("POWER = -1\n")
    os.utime(helper, ns=(status.st_atime_ns, status.st_mtime_ns))  # Its cached bytecode then looks current.
    assert one_row()["outdated"]
    assert api.run(model, dataset=town_csv)["mrr"].item() < first["mrr"].min()
    assert (one_row()["seeds"], one_row()["outdated"]) == (1, False)


def test_a_data_file_is_in_the_key_and_in_the_settings(town_csv):
    model, side = write_tunable(".", fit="self.noise = np.loadtxt('weight.txt') * train.popularity"), Path("weight.txt")
    edit(model, "x: float = 0.1", "x: float = float(Path('x.txt').read_text())")
    side.write_text("0")
    Path("x.txt").write_text("0.2")
    before = api.run(model, dataset=town_csv, tasks="next", seeds=3)["mrr"].mean()
    side.write_text("-9")
    Path("x.txt").write_text("0.3")
    api.run(model, dataset=town_csv, tasks="next")
    row = one_row()
    assert (row["seeds"], row["settings"]["x"], row["mrr"] < before) == (1, 0.3, True)


def test_what_a_job_writes_for_itself_is_not(town_csv):
    fit = (
        "import torch; torch.save(torch.rand(3), 'best.pt'); torch.load('best.pt'); open('log', 'a').write('x'); "
        "os.path.exists('kept.npy') or np.save('kept.npy', [1]); np.load('kept.npy')"
    )
    model = write_model(".", "mine", fit=fit)
    api.run(model, dataset=town_csv, seeds=3)
    assert (one_row()["seeds"], one_row()["outdated"]) == (3, False)
    assert api.run(model, dataset=town_csv, seeds=3)["reused"].all()


def test_an_edit_during_a_run_is_never_stored_under_the_old_code(town_csv, caplog):
    """The first seed's fit makes the edit, which turns the ranking over."""
    turn = "text = open(__file__).read(); open(__file__, 'w').write(text.replace('= +' + '1.0', '= -' + '1.0'))"
    model = write_model(
        ".", "mine", "SIGN * np.tile(self.counts, (len(queries), 1))", f"os.path.exists('done') or exec({turn!r})"
    )
    original = model.read_text() + "\nSIGN = +1.0\n"
    model.write_text(original)
    mrr = api.run(model, dataset=town_csv, seeds=3)["mrr"].tolist()
    assert mrr[0] > mrr[1] == mrr[2]
    assert "mine.py was edited during this run" in caplog.text
    model.write_text(original)
    Path("done").touch()
    again = api.run(model, dataset=town_csv, seeds=3)
    assert (again["reused"].tolist(), set(again["mrr"])) == ([True, False, False], {mrr[0]})
    assert (one_row()["seeds"], one_row()["mrr"]) == (3, pytest.approx(mrr[0]))


def test_force_retires_the_other_seeds_only_if_its_numbers_moved(town_csv):
    model = write_model(".", "mine", fit="self.counts = train.popularity * (-1 if os.path.exists('flag') else 1)")
    api.run(model, dataset=town_csv, seeds=3)
    api.run(model, dataset=town_csv, force=True)
    assert one_row()["seeds"] == 3
    Path("flag").touch()
    forced = api.run(model, dataset=town_csv, force=True)["mrr"].item()
    assert (one_row()["seeds"], one_row()["mrr"]) == (1, forced)
    assert set(api.run(model, dataset=town_csv, seeds=3)["mrr"]) == {forced}


def test_two_files_of_one_name_get_two_rows_and_their_own_tuning(town_csv):
    for folder in ("alice", "bob"):
        Path(folder).mkdir()
    alice, bob = write_tunable("alice", "net"), write_tunable("bob", "net", fit="self.noise *= 2")
    api.tune(alice, dataset=town_csv, trials=2)
    for model in (alice, bob, alice, bob):
        result = api.run(model, dataset=town_csv, tasks="next").iloc[0]
        assert bool(result["tuning"]) == (model == alice)
    assert sorted(api.leaderboard()["label"]) == ["", "bob"]
    copied = shutil.copytree("alice", "carol")
    assert api.run(Path(copied, "net.py"), dataset=town_csv, tasks="next")[["label", "reused"]].to_numpy().tolist() == [
        ["", True]
    ]


def test_the_same_rows_under_another_name_are_not_trained_again(town_csv):
    first = api.run("markov", dataset=town_csv).iloc[0]
    again = api.run("markov", dataset=shutil.copy(town_csv, "copy.csv")).iloc[0]
    assert (again["reused"], again["dataset"], again["mrr"]) == (True, "copy", first["mrr"])
    assert api.leaderboard(dataset="copy")["mrr"].tolist() == [first["mrr"]]


def test_several_datasets_all_run_and_other_commands_refuse_them(town_csv):
    both = ("--dataset", town_csv, "--dataset=demo")
    assert [each["dataset"] for each in bench_json("run", "markov", *both)] == ["town", "demo"]
    assert api.run("markov", dataset=[town_csv, "demo"])["reused"].tolist() == [True, True]
    for words in (("tune", "markov", *both), ("run", "markov", "--protocol", "strict", "--protocol", "published")):
        done = bench(*words)
        assert (done.returncode, "takes one --" in done.stderr) == (2, True)


@pytest.mark.skipif(reduced_precision("cpu") == "float32", reason="this CPU has no bfloat16")
def test_precision_is_recorded_and_keyed(town_csv, monkeypatch):
    def run():
        results = api.run(["fpmc", "markov"], dataset=town_csv, settings={"epochs": 1}, device="cpu")
        return results.set_index("model")[["precision", "reused"]].T.to_dict("list")

    assert run() == {"fpmc": ["bfloat16", False], "markov": ["float32", False]}
    assert "Trained with bfloat16 products: fpmc." in bench("leaderboard").stdout
    monkeypatch.setenv("POIMARK_PRECISION", "float32")
    assert run() == {"fpmc": ["float32", False], "markov": ["float32", True]}


def untidy_rows(rng):
    """Equal times, repeated rows that differ elsewhere, several spellings of a category, and missing cells."""
    count = 400
    rows = pd.DataFrame({"user": rng.integers(12, size=count), "poi": rng.integers(15, size=count)})
    rows["time"] = 1_700_000_000 + 43_200 * rng.integers(40, size=count)
    rows["poi"] += 15 * (rng.random(count) < (rows["time"] - rows["time"].min()) / 4e6)
    rows["lat"], rows["lon"] = 48 + rng.integers(9, size=(2, count)) / 100
    rows["category"] = rng.choice(["Bar", "bar", "Bar|Pub", "Pub|Bar", "Café", "CAFÉ", ""], count)
    return rows


@settings(max_examples=25, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    seed=st.integers(0, 10**6),
    protocol=st.sampled_from(["strict", "published"]),
    task=st.sampled_from(["next", "topk"]),
)
def test_no_order_of_a_files_rows_changes_what_a_model_or_the_grader_gets(seed, protocol, task):
    rng, found = np.random.default_rng(seed), []
    rows = untidy_rows(rng)
    for order in (np.arange(len(rows)), rng.permutation(len(rows))):
        rows.iloc[order].to_csv("visits.csv", index=False)
        dataset = load_dataset("visits.csv")
        problem = make_problem(dataset, choose_protocol(protocol, 2), task)
        test_sets = make_test_sets(dataset, [problem]).values()
        found.append([problem.digest, *((test_set.id, test_set.slices.tobytes()) for test_set in test_sets)])
    assert found[0] == found[1]


@pytest.mark.parametrize("seed", range(2))
def test_nor_any_stored_figure(seed):
    rng, found = np.random.default_rng(seed), []
    rows = untidy_rows(rng)
    for out in ("one", "other"):
        rows.iloc[rng.permutation(len(rows))].to_csv("visits.csv", index=False)
        api.run(["markov", "bprmf"], dataset="visits.csv", settings={"epochs": 2}, out=out)
        table = api.leaderboard(out=out, slices=True)
        found.append(json.loads(table.drop(columns=table.filter(regex="seconds|_ms|_mb").columns).to_json()))
    assert found[0] == found[1]
