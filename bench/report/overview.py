"""What was read from a dataset, what each step of a protocol dropped, and what is left."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bench.data.datasets import Dataset
from bench.data.dates import DAY
from bench.data.log import period_of
from bench.data.times import by_hour
from bench.errors import InputError
from bench.evaluate.metrics import NEXT_CUTOFFS, TOPK_CUTOFFS
from bench.kit import Checkins
from bench.kit.queries import training_rows
from bench.protocol.options import Protocol
from bench.protocol.pipelines import PART_NAMES, TEST, TRAIN, VALIDATION
from bench.protocol.problem import EvaluationSet, make_evaluation_set
from bench.protocol.split import Split, make_split, remark_on_friends
from bench.report.numbers import counted


def survey(dataset: Dataset, protocol: Protocol) -> dict[str, Any]:
    """Plain JSON values. A task that the data cannot support has an `error` in place of its figures."""
    log = dataset.log
    tasks: dict[str, Any] = {}
    for names in [["next", "topk"]] if protocol.is_strict else [["next"], ["topk"]]:
        tasks |= _of_tasks(dataset, protocol, names)
    reading = dataset.reading
    remarks = [
        *reading.remarks,
        remark_on_friends(dataset, protocol),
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
    for (name, task), cutoffs in zip(tasks.items(), (NEXT_CUTOFFS, TOPK_CUTOFFS), strict=True):
        if "error" not in task and (useless := [k for k in cutoffs if 2 * k > task["graph"]["pois"]]):
            remarks.append(
                f"The catalogue of {name} has only {task['graph']['pois']} POIs, so guessing does well at the "
                f"cut-offs from {useless[0]} on. Compare models at smaller ones."
            )
    return remarks


def _of_tasks(dataset: Dataset, protocol: Protocol, names: Sequence[str]) -> dict[str, Any]:
    """These tasks share their split."""
    try:
        split = make_split(dataset, protocol, names[0])
    except InputError as error:
        return {name: {"error": str(error)} for name in names}
    train, tasks = split.through(TRAIN), dict[str, Any]()
    for name in names:
        try:
            tasks[name] = {
                PART_NAMES[part]: _of_cases(make_evaluation_set(dataset, split, train, name, part))
                for part in (VALIDATION, TEST)
            }
        except InputError as error:
            tasks[name] = {"error": str(error)}
    shared = _of_split(split) | {"graph": _of_graph(train)}
    samples = {"next": len(training_rows(train)), "topk": train.visited.nnz}
    return {
        name: own if "error" in own else shared | own | {"training_samples": samples[name]}
        for name, own in tasks.items()
    }


def _of_split(split: Split) -> dict[str, Any]:
    parts = {}
    for part, name in enumerate(PART_NAMES):
        rows = split.rows(part)
        users = len(pd.unique(split.log.user[rows]))
        parts[name] = {"checkins": len(rows), "users": users, "period": period_of(split.log.time[rows])}
    return {
        "pipeline": split.pipeline,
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


def _of_cases(evaluation_set: EvaluationSet) -> dict[str, Any]:
    return {
        "steps": [vars(step) for step in evaluation_set.steps],
        "queries": len(evaluation_set.queries),
        "unseen_users": float((pd.unique(evaluation_set.queries.user) >= evaluation_set.queries.log.n_users).mean()),
        "targets": len(evaluation_set.poi),
        "in_catalogue": int((evaluation_set.poi < evaluation_set.queries.log.n_pois).sum()),
    }
