import os
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch

from bench.cli.progress import TimeLeft
from bench.registry import registered_models
from support import bench, bench_json, command, start, wait_until, write_model

FIELDS = [
    "model",
    "dataset",
    "protocol",
    "task",
    "seed",
    "status",
    "queries",
    "metrics",
    "validation",
    "settings",
    "epochs",
    "seconds_per_epoch",
    "fit_seconds",
    "score_seconds",
    "peak_memory_mb",
]


def test_json_is_all_that_is_on_standard_output(town_csv, tmp_path):
    chatty = write_model(tmp_path, "chatty", fit="print('hello'); os.write(1, b'there')")
    results = bench_json("run", "popularity", chatty, "--dataset", town_csv)
    assert [(each["model"], each["task"]) for each in results if each["model"] == "chatty"] == [("chatty", "next")]
    assert all(set(FIELDS) <= each.keys() for each in results)
    assert [each["task"] for each in bench_json("leaderboard", "--dataset", town_csv)] == [
        "next",
        "next",
        "topk",
        "ctr",
    ]


def test_demo_tables_say_that_it_is_simulated_under_any_locale():
    done = bench("run", "frequency", "--dataset", "demo", env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("demo (simulated data)") == 3
    assert bench("leaderboard", env=os.environ | {"PYTHONIOENCODING": "ascii"}).stdout == done.stdout


@pytest.mark.full
def test_all_runs_every_model_on_data_without_categories(town_csv):
    pd.read_csv(town_csv).drop(columns="category").to_csv("plain.csv", index=False)
    results = pd.DataFrame(bench_json("run", "--all", "--dataset", "plain.csv", "--set", "epochs=1"))
    assert {name: set(rows["task"]) for name, rows in results.groupby("model")} == {
        name: set(spec.skim()[1]) for name, spec in registered_models().items()
    }
    others = results.query("status != 'ok'")
    assert set(zip(others["model"], others["status"], others["reason"], strict=True)) == {
        ("tallrec", "skipped", "too slow for --all. Run: python -m bench run tallrec --dataset plain.csv")
    }
    order = results["model"].tolist()
    assert order.index("frequency") < order.index("lightgcn") < order.index("hgl")


def test_data_counts_add_up(town_csv):
    for protocol in ("strict", "published"):
        facts = bench_json("data", town_csv, "--protocol", protocol)
        for task in facts["tasks"].values():
            kept = sum(part["checkins"] for part in task["parts"].values())
            assert kept + sum(step["dropped"] for step in task["steps"]) == facts["checkins"]
            dropped = sum(step["dropped"] for step in task["test"]["steps"])
            assert dropped + task["test"]["targets"] == task["parts"]["test"]["checkins"]
    assert f"{facts['checkins']:,} check-ins" in bench("data", town_csv).stdout


@pytest.mark.parametrize("words", [["--help"], ["list"]])
def test_help_and_list_import_nothing_heavy(words):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *command(*words)[1:]], capture_output=True, text=True, check=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "numpy", "pandas", "poimark_models", "poimark_baselines"}
    assert ("s2dcrec" if words == ["list"] else "leaderboard") in done.stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run", "Name a model, or give --all"),
        ("run lightgnc", "Did you mean 'lightgcn'?"),
        ("run mine.py", "no model file mine.py"),
        ("run markov --task nxt", "Did you mean 'next'?"),
        ("run markov --protocol publish", "Did you mean 'published'?"),
        ("run markov --preset papers", "Did you mean 'paper'?"),
        ("run markov --dataset nycc", "Did you mean 'nyc'?"),
        ("run markov --dataset visits.csv", "no file or folder visits.csv"),
        ("run markov --dataset tiny.csv", "too small to split"),
        ("run markov --dataset demo --out tiny.csv", "Cannot write results"),
        ("run markov --set smothing=2", "Did you mean 'smoothing'?"),
        ("run markov --set smoothing=-1", "smoothing=-1: input should be greater than 0"),
        ("run markov --set smoothing", "--set takes KEY=VALUE"),
        ("run markov --task topk --target-time", "`next` only"),
        ("run markov --device gpu", "Unknown device"),
        pytest.param(
            "run markov --device cuda",
            "finds no CUDA device",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU"),
        ),
        ("leaderboard", "There are no results in results"),
    ],
)
def test_bad_input_gets_one_line(words, message):
    Path("tiny.csv").write_text("user,poi,time\na,x,2023-11-14\n")
    done = bench(*words.split())
    assert (done.returncode, done.stdout) == (2, "")
    (line,) = done.stderr.splitlines()
    assert message in line


def test_a_diverging_model_fails_alone_and_shows_in_the_status(town_csv):
    done = bench("run", "bprmf", "popularity", "--task=topk", "--set=learning_rate=1e30", "--dataset", town_csv)
    assert done.returncode == 1
    assert "bprmf failed: the loss became nan in epoch 2" in done.stdout
    assert "1  popularity" in done.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("stop", ["ctrl-c", "kill"])
def test_a_stopped_run_leaves_no_worker_and_resumes(town_csv, tmp_path, stop):
    waits = (
        "os.path.exists('pid') or (open('new', 'w').write(str(os.getpid())), os.rename('new', 'pid'), time.sleep(600))"
    )
    words = ("run", "markov", write_model(tmp_path, "slow", fit=waits), "--dataset", town_csv)
    process = start(*words)
    wait_until(Path("pid").exists)
    if stop == "kill":
        process.kill()
    else:
        os.killpg(process.pid, signal.SIGINT)
    # The pipes close only when every process that shares them has gone.
    table, messages = process.communicate(timeout=120)
    if stop == "ctrl-c":
        assert process.returncode == 130
        assert "1  markov" in table
        assert "To resume:\n  python -m bench run markov" in messages
        assert "Traceback" not in messages
    assert [(each["model"], each["reused"]) for each in bench_json(*words)] == [("markov", True), ("slow", False)]


def test_time_left_learns_the_pace():
    estimate = TimeLeft(total_cost=3000, checkins=227_428)
    assert estimate.seconds(0, 0) == 3000
    assert estimate.seconds(1500, 150) == pytest.approx(150, rel=0.2)
    assert estimate.outlook(0, 0) == "about 50 min left"
    assert estimate.outlook(3000, 150) == "only scoring is left"
