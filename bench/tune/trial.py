"""One trial, inside a worker process: fit with some settings, and measure on validation data."""

import time
from dataclasses import dataclass, field
from typing import Any

from bench.protocol.problem import Problem
from bench.registry import ModelSpec
from bench.registry.info import build_model, build_retriever
from bench.registry.watching import watch
from bench.run.guarding import Guarding
from bench.run.job import Skipped
from bench.run.memory import check_memory
from bench.run.processes import report_progress
from bench.tune.pruning import Pruning
lazy from bench.evaluate.harness import Harness


@dataclass(frozen=True)
class TrialResult:
    curve: list[float]
    """What each validation during the fit gave."""
    value: float | None
    """The primary metric on all selection queries, or None if the trial was pruned."""
    seconds: float
    files: dict[str, str] = field(default_factory=dict)
    """Those that a user's model has read."""


class _Pruned(BaseException):
    """Not an `Exception`, which a model's own loop might catch."""


def attempt(
    spec: ModelSpec,
    problem: Problem,
    device: str,
    *,
    settings: dict[str, Any],
    pruning: Pruning,
    guarding: Guarding | None,
) -> TrialResult | Skipped:
    """The outcome, or why the model cannot run."""

    start, curve = time.perf_counter(), list[float]()

    def validated(metric: float) -> None:
        curve.append(metric)
        if pruning.prunes(curve):
            raise _Pruned

    file_watch = watch(spec)
    model = build_model(spec, settings)
    if reason := model.cannot_run(problem.train):
        return Skipped(str(reason))
    check_memory(model, problem.train)
    if not model.uses_gpu:
        device = "cpu"
    guard = guarding.start(problem, device, file_watch) if guarding else None
    harness = Harness(model, problem, device, report_progress, build_retriever(model), validated, guard)
    harness.has_had_enough = lambda: pruning.has_peaked(curve)
    try:
        harness.fit(seed=0)
        value = harness.measure(problem.selection)[problem.task.primary]
    except _Pruned:
        value = None
    if guarding:
        guarding.check_files(file_watch)
    # The guard's time is left out, so that a budget buys a user's model as many trials as one of ours.
    seconds = time.perf_counter() - start - (guard.seconds if guard else 0)
    return TrialResult(curve, value, seconds, file_watch.files())
