"""The same commands at the last release and in this checkout, one after the other."""

import atexit
import json
import os
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from bench.protocol.tasks import TASKS
from bench.registry import registered_models
from tests.versions.history import export

from .measure import seconds, time_command

RELEASE = "ec96856"
_ROOT = Path(__file__).parents[1]
_DEEP = ("hgl", "getnext", "sthgcn", "plspl", "lstm", "flashback", "stan")
_TUNED = ("lightgcn", "s2dcrec")
_BUSY = (("lightgcn",), ("lightgcn", "bprmf", "ncf"))


def board(wanted):
    """`run --all` on NYC, and each model's validation figure, to show that accuracy has stayed."""
    names = [name for name in registered_models() if wanted(name)]
    models = "--all" if len(names) == len(registered_models()) else " ".join(names)
    costs = _on_both(f"run {models} --dataset nyc", warm_up=f"run {models} --dataset demo --set epochs=1")
    yield "The NYC board", [{"Command": f"`run {models}`"} | _ratio(*costs)]
    before, now = (_by_job(each.printed) for each in costs)
    yield "Each fit. Cells are the release's / today's", [_fit_row(job, before[job], now[job]) for job in before]


def deep_models(wanted):
    models = " ".join(filter(wanted, _DEEP))
    costs = _on_both(f"run {models} --dataset nyc", warm_up=f"run {models} --dataset demo --set epochs=1")
    yield "The deep next-POI models", [{"Command": f"`run {models}`"} | _ratio(*costs)]


def tuning(wanted):
    rows = []
    for name in filter(wanted, _TUNED):
        words = f"tune {name} --trials 100"
        costs = _on_both(words, warm_up=f"tune {name} --trials 2 --dataset demo")
        best = " / ".join(f"{json.loads(each.printed)[0]['best_value']:.4f}" for each in costs)
        rows.append({"Command": f"`{words}`"} | _ratio(*costs) | {"Best Recall@20": best})
    yield "Tuning on strict NYC", rows


def busy_core(wanted):
    rows = []
    for names in _BUSY:
        if not all(map(wanted, names)):
            continue
        words = f"run {' '.join(names)} --task topk"
        idle = _on_both(words, warm_up=f"{words} --dataset demo --set epochs=1")
        spinner = subprocess.Popen([sys.executable, "-c", "while True: pass"])
        try:
            busy = _on_both(words)
        finally:
            spinner.kill()
        cells = zip((RELEASE, "Today"), map(_slowdown, idle, busy, strict=True), strict=True)
        rows.append({"Command": f"`{words}`"} | dict(cells))
    yield "On an idle machine, and while another program keeps one core busy", rows


def first_command(wanted):
    """With no kernel compiled, as after installing."""
    with tempfile.TemporaryDirectory() as kernels:
        costs = _on_both("run --all --dataset demo", NUMBA_CACHE_DIR=kernels)
    yield "The README's first command", [{"Command": "`run --all --dataset demo`"} | _ratio(*costs)]


def _on_both(words, warm_up="", **environment):
    """The cost at the release, and here. The command `warm_up` goes first, to compile the kernels."""
    costs = []
    for tree in (_released_tree(), _ROOT):
        options = {"cwd": tree, "env": os.environ | environment}
        for each in filter(None, (warm_up, words)):
            with tempfile.TemporaryDirectory() as out:
                cost = time_command(*each.split(), "--out", out, "--json", **options)
        costs.append(cost)
    return costs


@cache
def _released_tree():
    """Commands that start in this folder import the release, and not the installed poimark."""
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    tree = export(_ROOT, RELEASE, Path(folder))
    for name in ("models", "baselines"):
        (tree / name).rename(tree / f"poimark_{name}")
    return tree


def _ratio(before, now):
    return {
        RELEASE: seconds(before.seconds),
        "Today": seconds(now.seconds),
        "Ratio": f"{before.seconds / now.seconds:.1f}×",
    }


def _slowdown(idle, busy):
    return f"{seconds(idle.seconds)} → {seconds(busy.seconds)} ({busy.seconds / idle.seconds:.1f}×)"


def _by_job(printed):
    results = (each for each in json.loads(printed) if each["status"] == "ok" and each["task"] != "ctr")
    return {(each["model"], each["task"]): each for each in results}


def _fit_row(job, *results):
    name, task = job
    return {
        "Model": f"`{name}`",
        "Task": task,
        "Fit": " / ".join(seconds(each["fit_seconds"]) for each in results),
        "Validation": " / ".join(f"{each['validation'][TASKS[task].primary]:.4f}" for each in results),
    }
