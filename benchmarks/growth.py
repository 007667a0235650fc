"""How time and memory grow with the data."""

import json
import tempfile
from pathlib import Path

from bench.registry import registered_models

from .inputs import city, reviews, write_world
from .measure import gigabytes, measure, seconds, time_command

_FIGURES = {"preparing": "Preparing, s", "step": "A step, ms", "query": "A query, ms", "memory": "Memory, GB"}
_UNITS = {"preparing": 1, "step": 1e3, "query": 1e3, "memory": 1 / 1024}


def tables(wanted):
    names = [name for name, spec in registered_models().items() if wanted(name) and spec.load().in_all]
    rows = []
    for name in names:
        small, large = (measure("steps", name, city(times)) for times in (1, 10))
        cells = {title: _growth(small[key], large[key], _UNITS[key]) for key, title in _FIGURES.items()}
        rows.append({"Model": f"`{name}`"} | cells)
    yield f"From {len(city(1).log):,} check-ins to {len(city(10).log):,}", rows


def paper_sizes(wanted):
    inputs, rows = {"s2dcrec": reviews, "hgl": _tokyo, "haunt": _tokyo}, []
    for name in filter(wanted, inputs):
        dataset = inputs[name]()
        found, log = measure("epochs", name, dataset, epochs=1), dataset.log
        size = f"{len(log):,} check-ins, {len(log.user_ids):,} users, {len(log.poi_ids):,} POIs"
        costs = {"An epoch": seconds(found["epoch"]), "Memory": gigabytes(found["memory"])}
        rows.append({"Model": f"`{name}`", "Data": size} | costs)
    yield "At the sizes of the papers' largest data", rows


def world(wanted):
    """Every POI of the training rows is in the catalogue."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        write_world(path := Path(folder, "world.parquet"))
        for name in filter(wanted, ("markov",)):
            options = ("--min-poi-checkins", 1, "--threads", 1, "--out", folder, "--json")
            cost = time_command("run", name, "--dataset", path, *options)
            (result,) = json.loads(cost.printed)
            figures = {"Queries": f"{result['queries']:,}", "Ranking them": seconds(result["score_seconds"])}
            figures |= {"The whole command": seconds(cost.seconds), "Memory": gigabytes(cost.megabytes)}
            rows.append({"Model": f"`{name}`"} | figures)
    yield "At Gowalla's size, on one thread", rows


def _tokyo():
    return city(3, users=950)


def _rounded(value):
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def _growth(small, large, unit):
    return "" if small is None else f"{_rounded(small * unit)} → {_rounded(large * unit)} ({large / small:.1f}×)"
