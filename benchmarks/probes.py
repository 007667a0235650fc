"""What is measured inside a model's process."""

import statistics
from contextlib import suppress

import numpy as np

from bench.evaluate.harness import Harness
from bench.registry.info import build_model, build_retriever
from bench.run.memory import peak_memory_mb

_WARM_UP, _STEPS, _QUERIES = 2, 9, 256


class _Enough(BaseException):
    pass


def epochs(spec, problem, device, settings):
    """Train for all the epochs, then rank the catalogue for every validation query."""
    harness = _harness(spec, problem, device, settings | {"validate_every": settings["epochs"]})
    spans = np.diff(harness.fit(seed=0).epoch_spans).ravel().tolist()
    start = harness.clock()
    metric = harness.measure(problem.validation)[problem.task.primary]
    times = {"epoch": statistics.median(spans), "training": sum(spans), "ranking": harness.clock() - start}
    return times | {"metric": metric, "memory": peak_memory_mb()}


def fits(spec, problem, device, settings):
    """The fastest of three fits of a model that takes no steps, then a ranking for every validation query."""
    times = []
    for _ in range(3):
        harness = _harness(spec, problem, device, settings)
        start = harness.clock()
        harness.fit(seed=0)
        times.append(harness.clock() - start)
    start = harness.clock()
    metric = harness.measure(problem.validation)[problem.task.primary]
    return {"fit": min(times), "ranking": harness.clock() - start, "metric": metric}


def curve(spec, problem, device, settings):
    """The seconds of training so far, and the metric, at each validation."""
    harness, points = _harness(spec, problem, device, settings), []
    harness.validated = lambda metric: points.append((harness.clock() - start - harness.validation_seconds, metric))
    start = harness.clock()
    harness.fit(seed=0)
    return points


def steps(spec, problem, device, settings):
    """The median time of a training step, or the whole fit of a model that takes none; then a query's time."""
    unvalidated = {"epochs": 10**6, "validate_every": 10**6} if "validate_every" in settings else {}
    harness, times, step = _harness(spec, problem, device, settings | unvalidated), [], None

    def progress(share, text):
        if unvalidated and text.startswith("epoch"):
            times.append(harness.clock())
            if len(times) > _WARM_UP + _STEPS:
                raise _Enough

    harness.progress, start = progress, harness.clock()
    with suppress(_Enough):
        harness.fit(seed=0)
    preparing = (times[0] if times else harness.clock()) - start
    if times:
        step = statistics.median(np.diff(times[_WARM_UP:]).tolist())
        harness.model.freeze()
    sample = problem.validation.sample(_QUERIES)
    harness.measure(sample)  # Some models index the log at their first query.
    start = harness.clock()
    harness.measure(sample)
    query = (harness.clock() - start) / len(sample.queries)
    return {"preparing": preparing, "step": step, "query": query, "memory": peak_memory_mb()}


def _harness(spec, problem, device, settings):
    model = build_model(spec, settings)
    return Harness(model, problem, device, retriever=build_retriever(model))
