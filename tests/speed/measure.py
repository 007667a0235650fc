"""Running a probe on one model, in a process of its own, as `run` does."""

import sys
from contextlib import closing

from bench.protocol.problem import make_problem
from bench.protocol.protocol import Protocol
from bench.registry import find_model
from bench.registry.info import build_model, describe
from bench.run.executors import Resources, Submission
from bench.run.processes import JobError, call_isolated
from bench.run.slots import WorkerCall

from .inputs import town

_problems = {}


def measure(probe, name, dataset, task=None, protocol="strict", preset="default", device="cpu", **changes):
    """What the function `probe` of probes.py returns. A first, small fit compiles the model's kernels."""
    spec = find_model(name)
    info = call_isolated(_describe, spec, preset, changes)
    task = task or info.tasks[0]
    work = WorkerCall(f"{__package__}.probes:{probe}", spec, (info.settings,))
    if probe != "steps" and not (spec.member or spec.search_path):
        _do(WorkerCall(f"{__package__}.probes:steps", spec, work.arguments), _problem(town(), "strict", task), device)
    found = _do(work, _problem(dataset, protocol, task), device)
    print(f"{name} on {dataset.name}: {found}", file=sys.stderr)
    return found


def seconds(value):
    return f"{value:.3g} s" if value < 99.5 else f"{value / 60:.1f} min"


def gigabytes(megabytes):
    return f"{megabytes / 1024:.1f} GB"


def _describe(spec, preset, changes):
    """With the settings in the model's class, so that tuned defaults do not move a benchmark."""
    fixed = build_model(spec, {}).settings.model_dump(mode="json") if preset == "default" else {}
    return describe(spec, preset, fixed | changes)


def _problem(dataset, protocol, task):
    if (key := (dataset.name, protocol, task)) not in _problems:
        _problems[key] = make_problem(dataset, Protocol.named(protocol), task)
    return _problems[key]


def _do(work, problem, device):
    with closing(Resources(device).open()) as executor:
        (delivery,) = executor.carry_out(iter([Submission(None, work, problem)]))
    if isinstance(delivery.value, JobError):
        raise SystemExit(f"{work.spec.name} failed: {delivery.value}\n{delivery.value.trace}")
    return delivery.value
