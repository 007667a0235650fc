"""One trial, inside a worker process: fit with some settings, and measure on validation data."""

import time
from dataclasses import dataclass
from typing import Any

from bench.evaluate.metrics import PRIMARY
from bench.protocol.cases import Problem
from bench.registry import Entry
from bench.registry.description import build_model, build_retriever
from bench.run.machine import check_memory
from bench.run.processes import report_progress


@dataclass(frozen=True)
class Outcome:
    curve: list[float]
    """What each validation during the fit gave."""
    value: float | None
    """The primary metric on all selection queries, or None if the trial was pruned."""
    seconds: float


class _Pruned(BaseException):
    """Not an `Exception`, which a model's own loop might catch."""


def attempt(entry: Entry, problem: Problem, device: str, settings: dict[str, Any], bars: list[float]) -> Outcome | str:
    """The outcome, or why the model cannot run. The fit ends once its best so far is under that validation's bar."""
    from bench.evaluate.harness import Harness

    start, curve = time.perf_counter(), list[float]()

    def validated(metric: float) -> None:
        curve.append(metric)
        if bars and max(curve) < bars[min(len(curve), len(bars)) - 1]:
            raise _Pruned

    model = build_model(entry, settings)
    if reason := model.cannot_run(problem.train):
        return reason
    check_memory(model, problem.train)
    harness = Harness(model, problem, device, report_progress, build_retriever(model), validated)
    try:
        harness.fit(seed=0)
        value = harness.measure(problem.selection)[PRIMARY[problem.task]]
    except _Pruned:
        value = None
    return Outcome(curve, value, time.perf_counter() - start)
