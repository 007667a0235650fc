"""Figures from papers. Those of our models are the rows of `published.csv`, whose `source` is a BibTeX key."""

import csv
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from bench.registry.info import ModelInfo
from bench.registry.specs import ModelSpec


@dataclass(frozen=True)
class PublishedFigure:
    model: str
    dataset: str
    task: str
    target_time: bool
    """Whether the paper's model knew the time of the target."""
    metric: str
    value: float
    source: str


def published_figures(spec: ModelSpec, info: ModelInfo, dataset: str, task: str, target_time: bool) -> dict[str, float]:
    """The figures that a paper gives for this very question, by metric. A user's model declares its own."""
    if spec.is_ours:
        question = (spec.name, dataset, task, target_time)
        rows = [row for row in all_figures() if (row.model, row.dataset, row.task, row.target_time) == question]
        return {row.metric: row.value for row in rows}
    if task == "next" and target_time != info.published_with_target_time:
        return {}
    return info.published.get(dataset, {})


@cache
def all_figures() -> list[PublishedFigure]:
    with Path(__file__).with_suffix(".csv").open(encoding="utf-8", newline="") as file:
        return [
            PublishedFigure(model, dataset, task, target_time == "true", metric, float(value), source)
            for model, dataset, task, target_time, metric, value, source in list(csv.reader(file))[1:]
        ]
