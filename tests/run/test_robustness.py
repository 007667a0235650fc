"""A model costs at most its own job, and odd input costs nothing."""

import gzip
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from bench import api
from bench.errors import InputError
from bench.evaluate.scoring import rank_targets
from bench.kit.jit import compiled
from bench.protocol.problem import make_problem
from bench.protocol.registry import choose_protocol
from bench.run import machine
from support import bench, dataset_of, write_model, write_tunable

ESCAPE = "\x1b]0;owned\x07\x1b[2J"


def test_whatever_a_model_declares_or_returns_costs_at_most_its_job(town_csv):
    bodies = {
        "counts": "count_parameters = lambda self: np.int64(7)",
        "declares": "cost = np.float32(2); published = {'nyc': {'mrr': np.float32(0.5)}}; note = lambda self: None",
        "miscounts": "count_parameters = lambda self: object()",
        "skips": "cannot_run = lambda self, train: np.True_",
    }
    fits = {
        "exits": "raise SystemExit(0)",
        "reports": "context.progress(np.float32(0.5), None); context.best_epoch = np.int64(1)",
        "misuses": "from bench.errors import InputError; raise InputError('not the request')",
    }
    models = [write_model(".", name, body=body) for name, body in bodies.items()]
    models += [write_model(".", name, fit=fit) for name, fit in fits.items()]
    results = api.run(models, dataset=town_csv).set_index("model")
    assert set(results.index[results["status"] == "ok"]) == {"counts", "declares", "reports"}
    assert (len(results), results.loc["counts", "parameters"]) == (7, 7)


def test_a_broken_plugin_fails_alone_under_all(town_csv, tmp_path, monkeypatch):
    (tmp_path / "site/plugin-1.dist-info").mkdir(parents=True)
    (tmp_path / "site/plugin.py").write_text("import no_such_library\n")
    (tmp_path / "site/plugin-1.dist-info/METADATA").write_text("Name: plugin\nVersion: 1\n")
    (tmp_path / "site/plugin-1.dist-info/entry_points.txt").write_text("[poimark.models]\nplugged = plugin:Mine\n")
    monkeypatch.syspath_prepend(tmp_path / "site")
    from bench.run import request

    few = {name: request.registered_models()[name] for name in ("markov", "plugged")}
    monkeypatch.setattr(request, "registered_models", lambda: few)
    assert api.run(dataset=town_csv).set_index("model")["status"].to_dict() == {"plugged": "failed", "markov": "ok"}


@pytest.mark.parametrize(
    "change", ["train.visit_counts.data *= 2", "train.popularity[0] = 0", "train.visited.indices[0] = 1"]
)
def test_a_summary_cannot_be_changed_in_place(town, change):
    with pytest.raises(ValueError, match="read-only"):
        exec(change, {"train": town["next"].train})


def test_no_trial_sees_what_an_earlier_one_did_to_the_data(town_csv):
    fit = "counts = train.visit_counts; assert counts.data.min() == 1; counts.data = counts.data * 2"
    study = api.tune(write_tunable(".", fit=fit), dataset=town_csv, trials=3).iloc[0]
    assert [trial["state"] for trial in study["history"]] == ["complete"] * 3


def test_pinned_values_serve_only_runs_that_pin_them(town_csv, caplog):
    model = write_tunable(".")
    best = api.tune(model, dataset=town_csv, trials=4, settings={"idle": 0.9}).loc[0, "best_settings"]
    plain, pinned = (
        api.run(model, dataset=town_csv, tasks="next", settings=each).iloc[0] for each in ({}, {"idle": 0.9})
    )
    assert (plain["settings"], plain["tuning"]) == ({"x": 0.1, "idle": 0.5}, {})
    assert "was tuned with --set idle=0.9" in caplog.text
    assert (pinned["settings"], pinned["changed"]) == (best, {"idle": 0.9})


def test_one_long_history_does_not_fill_a_batch():
    count = 30_000
    rows = pd.DataFrame({"user": "bot", "poi": np.arange(count) % 50, "time": np.arange(count)})
    problem, gathered = make_problem(dataset_of(rows), choose_protocol(), "next"), []

    class Measuring:
        def score(self, queries):
            gathered.append(queries.depth().sum())
            return np.zeros((len(queries), 50))

    rank_targets(Measuring(), problem.test)
    assert max(gathered) <= 1 << 21 < 512 * 27_000
    assert sum(gathered) == problem.test.queries.depth().sum()


@pytest.mark.full
@pytest.mark.parametrize("kind", ["one user", "categories"])
def test_lopsided_data_fits_in_the_memory_of_ordinary_data(kind):
    """These took 6 to 57 GB."""
    rng, count = np.random.default_rng(0), 130_000 if kind == "categories" else 40_000
    poi = rng.integers(1000, size=count)
    rows = pd.DataFrame(
        {"user": rng.integers(500, size=count), "poi": poi, "time": 1_600_000_000 + 300 * np.arange(count)}
    )
    rows = rows.assign(
        lat=40 + poi % 31 / 1e4, lon=-74 + poi % 37 / 1e4, category=[f"kind {each}" for each in range(count)]
    )
    if kind == "one user":
        rows = rows.assign(user=np.where(rng.random(count) < 0.9, 0, rows["user"]), category="cafe")
    results = api.run(["markov", "hgl", "sthgcn"], dataset=rows, settings={"epochs": 1})
    assert set(results["status"]) == {"ok"}
    assert results["peak_memory_mb"].max() < 2000


def test_a_kernel_runs_without_a_cache_and_with_a_damaged_one(tmp_path):
    source = "def double(x):\n    return 2 * x\n"
    (tmp_path / "kernel.py").write_text(source)

    def run(file):
        exec(compile(source, str(file), "exec"), names := {"__name__": "os"})
        return compiled()(names["double"])(21)

    assert run(tmp_path / "kernel.py") == 42
    (index,) = tmp_path.rglob("*.nbi")
    index.write_bytes(b"")
    assert run(tmp_path / "kernel.py") == run(tmp_path / "nowhere" / "kernel.py") == 42
    assert index.stat().st_size > 0


@pytest.mark.parametrize("name", ["huge.jsonl.gz", "huge.csv.gz"])
def test_a_huge_field_is_refused_before_it_is_read(name):
    """The file is cut short after 64 MB, so reading on would give another error."""
    opening = b'{"user": 1, "poi": 2, "time": 3, "note": "' if "json" in name else b"user,poi,time\n1,2,"
    Path(name).write_bytes(gzip.compress(opening + b"x" * (64 << 20), 1)[:-20])
    with pytest.raises(InputError, match="over 16 MB"):
        api.data(name)


def test_a_billion_seeds_are_refused():
    with pytest.raises(InputError, match="at most 1,000"):
        api.run("markov", dataset="demo", seeds=10**9)


@pytest.mark.full
def test_escape_codes_are_shown_as_text(town_csv):
    pd.read_csv(town_csv).assign(category=f"Bar{ESCAPE}").to_csv("visits.csv", index=False)
    failing = write_model(".", "failing", fit=f"raise ValueError({ESCAPE!r})")
    commands = [
        ("run", "markov", failing, "--dataset", "visits.csv", "--label", ESCAPE),
        ("leaderboard", "--format", "markdown"),
        ("leaderboard", "--model", ESCAPE + "?"),
        ("audit", failing),
        ("fit", "markov", "--dataset", "visits.csv", "--to", "saved"),
        ("recommend", "saved", "--user", "1"),
    ]
    printed = [(done := bench(*words, env=os.environ | {"NO_COLOR": "1"})).stdout + done.stderr for words in commands]
    assert not any("\x1b" in text or "\x07" in text for text in printed)
    assert ["\\x1b" in text for text in printed] == [True, True, True, True, False, True]


def test_a_gpu_that_runs_no_kernel_is_not_counted(monkeypatch):
    def ones(size, device):
        if device == "cuda:1":
            raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nMore.")
        return torch.zeros(size)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch, "ones", ones)
    count, fault = machine.try_gpus()
    assert (count, "cannot use GPU 1" in fault, "More" in fault) == (1, True, False)


def test_a_model_without_a_network_has_one_key_on_any_device(town_csv):
    from bench.data.datasets import load_dataset
    from bench.run.plan import plan_jobs
    from bench.run.request import Request
    from bench.run.resolving import resolve_models
    from bench.run.store import Store

    request, store = Request(models=["markov", "fpmc"]), Store("results")
    on_cpu, on_gpu = (
        [
            job.key("next")
            for job in plan_jobs(request, resolve_models(request, store), load_dataset(town_csv), device, store)
        ]
        for device in (machine.Device(), machine.Device("cuda", "tf32"))
    )
    assert [one == other for one, other in zip(on_cpu, on_gpu, strict=True)] == [True, False]
