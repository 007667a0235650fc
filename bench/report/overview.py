"""What was read from a dataset, what each step of a protocol dropped, and what is left."""

from typing import Any

import numpy as np
import pandas as pd

from bench.data.datasets import Dataset
from bench.data.ingest.dates import DAY
from bench.data.ingest.times import by_hour
from bench.data.log import period_of
from bench.errors import InputError
from bench.kit import Checkins
from bench.kit.queries import training_rows
from bench.protocol.evaluation_set import EvaluationSet
from bench.protocol.protocol import Protocol
from bench.protocol.rows import PART_NAMES, TEST, TRAIN, VALIDATION
from bench.protocol.split import Split, make_splits, remarks_on_unused_data
from bench.protocol.targets import make_evaluation_set
from bench.protocol.tasks import NEXT, TASKS, TOPK, Task
from bench.report.numbers import counted


def survey(dataset: Dataset, protocol: Protocol) -> dict[str, Any]:
    """Plain JSON values. A task that the data cannot support has an `error` in place of its figures."""
    log = dataset.log
    tasks = _of_tasks(dataset, protocol)
    reading = dataset.reading
    remarks = [
        *reading.on_columns(),
        *dict.fromkeys(reading.remarks),
        *remarks_on_unused_data(dataset, protocol),
        *_outlying_dates(log.time),
        *_small_catalogues(tasks),
    ]
    return {
        "dataset": dataset.name,
        "origin": dataset.origin,
        "path": dataset.path and str(dataset.path),
        "digest": log.digest,
        "protocol": protocol.name,
        "checkins": len(log),
        "users": len(log.user_ids),
        "pois": len(log.poi_ids),
        "categories": len(log.category_ids),
        "friendships": len(log.friends),
        "without_position": int(np.isnan(log.lat).sum()),
        "period": period_of(log.time),
        "columns": reading.columns,
        "unused_columns": reading.unused,
        "layouts": reading.layouts,
        "terms": dataset.terms,
        "times": reading.times,
        "skipped": [vars(fault) | {"message": str(fault)} for fault in reading.skipped],
        "by_hour": by_hour(log.time + log.offset).tolist(),
        "remarks": [remark for remark in remarks if remark],
        "tasks": tasks,
    }


def check_usable(facts: dict[str, Any]) -> None:
    if all("error" in task for task in facts["tasks"].values()):
        raise InputError(facts["tasks"]["next"]["error"])


def _outlying_dates(time: np.ndarray) -> list[str]:
    """Those that lie further from the bulk than the bulk is long, and by over a year."""
    low, high = time[[len(time) // 20, -1 - len(time) // 20]]
    margin = max(high - low, 365 * DAY)
    groups = {"before": time[time < low - margin], "after": time[time > high + margin]}
    return [
        f"{counted(len(group), 'check-in')}, {' to '.join(dict.fromkeys(period_of(group)))}, far {side} the rest: "
        "is the date right?"
        for side, group in groups.items()
        if len(group)
    ]


def _small_catalogues(tasks: dict[str, Any]) -> list[str]:
    remarks = []
    for name, task in tasks.items():
        cutoffs = sorted({int(metric.partition("@")[2]) for metric in TASKS[name].metrics if "@" in metric})
        if "error" not in task and (useless := [k for k in cutoffs if 2 * k > task["graph"]["pois"]]):
            remarks.append(
                f"The catalogue of {name} has only {task['graph']['pois']} POIs, so guessing does well at the "
                f"cut-offs from {useless[0]} on. Compare models at smaller ones."
            )
    return remarks


def _of_tasks(dataset: Dataset, protocol: Protocol) -> dict[str, Any]:
    """Tasks to which the protocol applies alike share their split. Of several folds, the last is described."""
    tasks = dict[str, Any]()
    shared_protocol = None
    for task in (NEXT, TOPK):
        try:
            applied = protocol.applied_to(dataset, task)
            if applied != shared_protocol or not protocol.follows_from_checkins:
                splits = make_splits(dataset, applied, task)
                train = splits[-1].through(TRAIN)
                shared = _of_split(splits[-1]) | {"graph": _of_graph(train), "folds": [*map(_periods, splits)]}
                shared_protocol = applied
            tasks[task.name] = shared | _of_task(dataset, splits[-1], train, task)
        except InputError as error:
            tasks[task.name] = {"error": str(error)}
    return tasks


def _of_task(dataset: Dataset, split: Split, train: Checkins, task: Task) -> dict[str, Any]:
    facts: dict[str, Any] = {
        PART_NAMES[part]: _of_evaluation_set(make_evaluation_set(dataset.name, split, train, task, part))
        for part in (VALIDATION, TEST)
    }
    return facts | {"training_samples": train.visited.nnz if task.asks_for_new_pois else len(training_rows(train))}


def _periods(split: Split) -> dict[str, list[str]]:
    return {name: period_of(split.log.time[split.rows(part)]) for part, name in enumerate(PART_NAMES)}


def _of_split(split: Split) -> dict[str, Any]:
    parts = {}
    for part, name in enumerate(PART_NAMES):
        rows = split.rows(part)
        users = len(pd.unique(split.log.user[rows]))
        parts[name] = {"checkins": len(rows), "users": users, "period": period_of(split.log.time[rows])}
    return {
        "pipeline": split.method,
        "looks_ahead": split.looks_ahead,
        "steps": [vars(step) for step in split.steps],
        "parts": parts,
        "trajectories": int(split.log.opens_trajectory.sum()),
    }


def _of_graph(train: Checkins) -> dict[str, Any]:
    before, after = (train.poi[rows] for rows in train.transitions())
    pairs = train.visited.nnz
    return {
        "users": train.n_users,
        "pois": train.n_pois,
        "pairs": pairs,
        "pairs_per_user": pairs / train.n_users,
        "density": pairs / (train.n_users * train.n_pois),
        "transitions": len(pd.unique((before * train.n_pois + after)[before != after])),
        "friendships": len(train.friends),
    }


def _of_evaluation_set(evaluation_set: EvaluationSet) -> dict[str, Any]:
    return {
        "steps": [vars(step) for step in evaluation_set.steps],
        "queries": len(evaluation_set.queries),
        "unseen_users": float((pd.unique(evaluation_set.queries.user) >= evaluation_set.queries.log.n_users).mean()),
        "targets": len(evaluation_set.poi),
        "in_catalogue": int((evaluation_set.poi < evaluation_set.queries.log.n_pois).sum()),
    }
