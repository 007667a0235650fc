"""One job, inside its own process: fit a model, grade it, and measure what that cost."""

import logging
import statistics
from typing import Any

import numpy as np
import torch

from bench.evaluate.harness import Harness
from bench.evaluate.scoring import score_matrix
from bench.kit import Context
from bench.protocol.cases import Problem
from bench.registry import Entry
from bench.registry.description import build_model, build_retriever
from bench.run.exhibits import exhibits_of
from bench.run.machine import check_memory, describe_hardware, library_versions, peak_memory_mb
from bench.run.processes import report_progress

_LATENCY_QUERIES = 15


def perform(
    entry: Entry, problem: Problem, device: str, settings: dict[str, Any], seed: int, with_exhibits: bool = False
) -> dict[str, Any] | str:
    """The fields of each task's `Result`, or the reason why the model was skipped."""
    model = build_model(entry, settings)
    if reason := model.cannot_run(problem.train):
        return reason
    check_memory(model, problem.train)
    if device != "cpu":
        torch.zeros(1, device=device)  # Starts CUDA before any clock does.
        torch.cuda.reset_peak_memory_stats(device)
    harness = Harness(model, problem, device, report_progress, build_retriever(model))
    start = harness.clock()
    context = harness.fit(seed)
    costs = _fit_costs(context, start, harness.clock(), harness.validation_seconds)
    grades = harness.grade()
    costs |= {
        "latency_ms": _latency_ms(harness),
        "parameters": model.count_parameters(),
        "peak_memory_mb": peak_memory_mb(),
        "peak_device_memory_mb": None if device == "cpu" else torch.cuda.max_memory_allocated(device) / 2**20,
        "hardware": describe_hardware(device),
        "versions": library_versions(),
    }
    results = {task: costs | vars(grade) for task, grade in grades.items()}
    if with_exhibits:
        try:
            with torch.no_grad():
                results[problem.task]["exhibits"] = exhibits_of(model, problem)
        except Exception:
            logging.getLogger("poimark").exception("The exhibits of %s failed. Its results are kept.", entry.name)
    return results


def _fit_costs(context: Context, start: float, end: float, validation_seconds: float) -> dict[str, Any]:
    epochs = [stop - begin for begin, stop in context.epoch_spans]
    return {
        "fit_seconds": end - start,
        "prepare_seconds": context.epoch_spans[0][0] - start if epochs else 0.0,
        "train_seconds": sum(epochs) if epochs else end - start - validation_seconds,
        "epochs": len(epochs),
        "best_epoch": context.best_epoch,
        # The median leaves out the first epoch's warm-up.
        "seconds_per_epoch": statistics.median(epochs) if epochs else None,
    }


def _latency_ms(harness: Harness) -> float:
    """The median time to score the whole catalogue for one query on its own."""
    queries, seconds = harness.problem.test.queries, []
    for position in np.linspace(0, len(queries) - 1, _LATENCY_QUERIES).astype(int):
        start = harness.clock()
        score_matrix(harness.model, queries[position : position + 1])
        seconds.append(harness.clock() - start)
    return 1000 * statistics.median(seconds)
