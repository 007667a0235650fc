"""Timing a command, and running a probe on one model in a process of its own, as `run` does."""

import subprocess
import sys
import time
from contextlib import closing, suppress
from functools import partial
from typing import NamedTuple

import psutil

from bench.protocol.problem import make_problem
from bench.protocol.registry import choose_protocol
from bench.registry import find_model
from bench.registry.info import build_model, describe
from bench.run.executors import Resources, Submission
from bench.run.processes import JobError, call_isolated
from bench.run.slots import WorkerCall

from . import probes
from .inputs import town

_POLL_SECONDS = 0.2
_problems = {}


class CommandCost(NamedTuple):
    seconds: float
    megabytes: float
    printed: bytes


def time_command(*words, **options):
    """Memory is sampled, since a child's `ru_maxrss` starts at its parent's. It is that of the largest process."""
    start, peak, printed = time.perf_counter(), 0, None
    process = subprocess.Popen([sys.executable, "-m", "bench", *map(str, words)], stdout=subprocess.PIPE, **options)
    while printed is None:
        with suppress(psutil.NoSuchProcess):
            command = psutil.Process(process.pid)
            peak = max(peak, *(each.memory_info().rss for each in [command, *command.children(recursive=True)]))
        with suppress(subprocess.TimeoutExpired):
            printed, _ = process.communicate(timeout=_POLL_SECONDS)
    if process.returncode:
        raise SystemExit(f"`{words[0]}` failed.")
    return CommandCost(time.perf_counter() - start, peak / 2**20, printed)


def measure(
    probe, name, dataset, task=None, protocol="strict", preset="default", device="cpu", threads=None, **changes
):
    """What the function `probe` of probes.py returns. A first, small fit compiles the model's kernels."""
    spec = find_model(name)
    info = call_isolated(_describe, spec, preset, changes)
    task = task or info.tasks[0]
    call = WorkerCall(partial(getattr(probes, probe), settings=info.settings), spec)
    if probe != "steps" and not (spec.member or spec.search_path):
        warm_up = WorkerCall(partial(probes.steps, settings=info.settings), spec)
        _do(warm_up, _problem(town(), "strict", task), Resources(device, threads=threads))
    found = _do(call, _problem(dataset, protocol, task), Resources(device, threads=threads))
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
        _problems[key] = make_problem(dataset, choose_protocol(protocol), task)
    return _problems[key]


def _do(call, problem, resources):
    with closing(resources.open()) as executor:
        (job_result,) = executor.carry_out(iter([Submission(None, call, problem)]))
    if isinstance(job_result.value, JobError):
        raise SystemExit(f"{call.spec.name} failed: {job_result.value}\n{job_result.value.trace}")
    return job_result.value
