"""Running a probe on one model, in a process of its own, as `run` does."""

import sys
from contextlib import closing

from bench.protocol.cases import make_problem
from bench.protocol.options import Protocol
from bench.registry import find_model
from bench.registry.description import build_model, describe
from bench.run.executors import Order, Resources
from bench.run.processes import JobError, call_isolated
from bench.run.seats import Work

from .inputs import town

_problems = {}


def measure(probe, name, dataset, task=None, protocol="strict", preset="default", device="cpu", **changes):
    """What the function `probe` of probes.py returns. A first, small fit compiles the model's kernels."""
    entry = find_model(name)
    description = call_isolated(_describe, entry, preset, changes)
    task = task or description.tasks[0]
    work = Work(f"{__package__}.probes:{probe}", entry, (description.settings,))
    if probe != "steps" and not (entry.member or entry.search_path):
        _do(Work(f"{__package__}.probes:steps", entry, work.arguments), _problem(town(), "strict", task), device)
    found = _do(work, _problem(dataset, protocol, task), device)
    print(f"{name} on {dataset.name}: {found}", file=sys.stderr)
    return found


def seconds(value):
    return f"{value:.3g} s" if value < 99.5 else f"{value / 60:.1f} min"


def gigabytes(megabytes):
    return f"{megabytes / 1024:.1f} GB"


def _describe(entry, preset, changes):
    """With the settings in the model's class, so that tuned defaults do not move a benchmark."""
    fixed = build_model(entry, {}).settings.model_dump(mode="json") if preset == "default" else {}
    return describe(entry, preset, fixed | changes)


def _problem(dataset, protocol, task):
    if (key := (dataset.name, protocol, task)) not in _problems:
        _problems[key] = make_problem(dataset, Protocol.named(protocol), task)
    return _problems[key]


def _do(work, problem, device):
    with closing(Resources(device).open()) as executor:
        (delivery,) = executor.carry_out(iter([Order(None, work, problem)]))
    if isinstance(delivery.value, JobError):
        raise SystemExit(f"{work.entry.name} failed: {delivery.value}\n{delivery.value.trace}")
    return delivery.value
