"""One fit, inside its own process: fit a model, take its predictions, and measure what that cost.

The command's own process imports this file too, so torch is imported only once a fit begins.
"""

import statistics
import time
import traceback
from dataclasses import dataclass, field
from typing import Any

import numpy as np
lazy import torch

from bench.evaluate.predictions import Predictions
from bench.kit import Context
from bench.protocol.problem import Problem
from bench.registry import ModelSpec
from bench.registry.info import as_json, build_model, build_retriever
from bench.registry.watching import watch
from bench.run.exhibits import exhibits_of
from bench.run.guarding import Guarding
from bench.run.machine import describe_hardware, library_versions
from bench.run.memory import check_memory, peak_memory_mb
from bench.run.processes import report_progress
lazy from bench.evaluate.harness import Harness
lazy from bench.evaluate.scoring import score_matrix

_LATENCY_QUERIES = 15


@dataclass(frozen=True)
class Skipped:
    """The model says that it cannot run on this data."""

    reason: str


@dataclass
class Fitted:
    predictions: Predictions
    costs: dict[str, Any]
    """Fields of `Result`."""
    history: list[dict[str, Any]]
    files: dict[str, str]
    exhibits: list[dict[str, Any]] = field(default_factory=list)
    exhibits_fault: str = ""
    """The traceback, if the exhibits failed. That costs no result."""


def fit_and_predict(
    spec: ModelSpec,
    problem: Problem,
    device: str,
    *,
    settings: dict[str, Any],
    seed: int,
    guarding: Guarding | None = None,
    top: int = 0,
    with_exhibits: bool = False,
) -> Fitted | Skipped:
    file_watch = watch(spec)
    model = build_model(spec, settings)
    if reason := model.cannot_run(problem.train):
        return Skipped(str(reason))
    check_memory(model, problem.train)
    if not model.uses_gpu:
        device = "cpu"
    if device != "cpu":
        torch.zeros(1, device=device)  # This starts CUDA before any clock does.
        torch.cuda.reset_peak_memory_stats(device)
    guard = guarding.start(problem, device, file_watch) if guarding else None
    harness = Harness(model, problem, device, report_progress, build_retriever(model), guard=guard)

    start = harness.clock()
    cpu_start = time.process_time()
    context = harness.fit(seed)
    costs = _fit_costs(context, start, harness.clock(), harness.validation_seconds)
    costs |= {"cpu_seconds": time.process_time() - cpu_start, "threads": torch.get_num_threads()}
    predictions = harness.predict(top)
    costs |= {
        "latency_ms": _latency_ms(harness),
        "parameters": int(model.count_parameters() or 0),
        "peak_memory_mb": peak_memory_mb(),
        "guard_seconds": guard.seconds if guard else None,
        "versions": library_versions(),
        **_device_costs(device),
    }
    if guarding:
        guarding.check_files(file_watch)

    fitted = Fitted(predictions, as_json(costs), context.history, file_watch.files())
    if with_exhibits:
        try:
            with torch.no_grad():
                fitted.exhibits = as_json(exhibits_of(model, problem))
        except Exception:
            fitted.exhibits_fault = traceback.format_exc()
    return fitted


def _device_costs(device: str) -> dict[str, Any]:
    """A model that put nothing on the GPU ran on the CPU, and its row says so."""
    peak_bytes = 0 if device == "cpu" else torch.cuda.max_memory_allocated(device)
    if not peak_bytes:
        return {"device": "cpu", "hardware": describe_hardware("cpu")}
    return {"peak_device_memory_mb": peak_bytes / 2**20, "hardware": describe_hardware(device)}


def _fit_costs(context: Context, start: float, end: float, validation_seconds: float) -> dict[str, Any]:
    epochs = [stop - begin for begin, stop in context.epoch_spans]
    return {
        "fit_seconds": end - start,
        "prepare_seconds": context.epoch_spans[0][0] - start if epochs else 0.0,
        "train_seconds": sum(epochs) if epochs else end - start - validation_seconds,
        "epochs": len(epochs),
        "best_epoch": None if context.best_epoch is None else int(context.best_epoch),
        # The median leaves out the first epoch's warm-up.
        "seconds_per_epoch": statistics.median(epochs) if epochs else None,
    }


def _latency_ms(harness: Harness) -> float:
    """The median time to score the whole catalogue for one query on its own."""
    queries = harness.problem.test.queries
    seconds = []
    for position in np.linspace(0, len(queries) - 1, _LATENCY_QUERIES).astype(int):
        start = harness.clock()
        score_matrix(harness.model, queries[position : position + 1])
        seconds.append(harness.clock() - start)
    return 1000 * statistics.median(seconds)
