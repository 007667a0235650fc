"""Metrics by name. Those that a file in this folder defines are found without being listed."""

import re
from functools import cache

from bench.errors import InputError, unknown_name
from bench.evaluate.metric import BaseMetric, Metric
from bench.plugins import defined_in_file, defined_in_package

_MAX_CUTOFF = 10_000_000


@cache
def builtin_metrics() -> dict[str, BaseMetric]:
    """One that needs a cut-off stands under a name such as `f1@K`, since plain `f1` is another metric."""
    found = defined_in_package(__name__, BaseMetric)
    return {f"{each.name}@K" if getattr(each, "needs_cutoff", False) else each.name: each for each in found}


def find_metric(wanted: str | BaseMetric) -> BaseMetric:
    """By its name, such as `ndcg@7`; by `FILE.py:NAME`, which takes a cut-off too; or as it is."""
    if isinstance(wanted, BaseMetric):
        return _checked(wanted)
    if in_file := re.fullmatch(r"(.+\.py):([^:@]+)(?:@(.*))?", wanted, re.IGNORECASE):
        path, name, cutoff = in_file.groups()
        return _at(_checked(_from_file(path, name)), cutoff)
    if wanted.lower().endswith(".py"):
        raise InputError(f"Name the metric in the file too, as in {wanted}:NAME.")
    return _builtin(wanted.strip().lower())


def metric_of_kind[Kind: BaseMetric](name: str, kind: type[Kind]) -> Kind:
    """One of ours that is known to be of this kind, such as those that a task names."""
    metric = _builtin(name)
    assert isinstance(metric, kind)
    return metric


@cache
def _builtin(name: str) -> BaseMetric:
    known = builtin_metrics()
    if name in known:
        return known[name]
    family, has_cutoff, cutoff = name.partition("@")
    metric = known.get(f"{family}@K", known.get(family))
    if isinstance(metric, Metric):
        return _at(metric, cutoff if has_cutoff else None)
    raise unknown_name("metric", name, known)


def _at(metric: BaseMetric, cutoff: str | None) -> BaseMetric:
    if not isinstance(metric, Metric):
        return metric
    if cutoff is None and metric.needs_cutoff:
        raise InputError(f"The metric {metric.name} needs a cut-off, as in {metric.name}@10.")
    if cutoff is None:
        return metric
    if not (re.fullmatch("[0-9]{1,9}", cutoff) and 1 <= int(cutoff) <= _MAX_CUTOFF):
        raise InputError(f"The cut-off of {metric.name} must be a number from 1 to {_MAX_CUTOFF:,}, not '{cutoff}'.")
    return metric.at(int(cutoff))


def _from_file(path: str, name: str) -> Metric:
    """`name` is that of a `Metric`, of its variable, or of a plain function of the ranks."""
    variables = defined_in_file(path, "metric")
    metrics = {each.name: each for each in variables.values() if isinstance(each, Metric)}
    found = metrics.get(name, variables.get(name))
    if isinstance(found, Metric):
        return found
    if callable(found) and not isinstance(found, type):
        return Metric(found, name=name)
    raise unknown_name(f"metric of {path}", name, metrics)


def _checked(metric: BaseMetric) -> BaseMetric:
    """A table knows a metric by its name, so a user's must not pass for one of ours."""
    family = metric.name.partition("@")[0].lower()
    namesakes = [each for each in builtin_metrics().values() if each.name.partition("@")[0] == family]
    functions = [getattr(each, "per_query", None) for each in namesakes]
    if namesakes and getattr(metric, "per_query", None) not in functions:
        raise InputError(f"The name '{metric.name}' belongs to a built-in metric. Give yours another.")
    return metric
