"""What `export` and `score` are about. Both must be given the same."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from bench.data.datasets import Dataset, load_dataset
from bench.data.source import Source
from bench.errors import InputError
from bench.protocol.problem import Problem, make_problems
from bench.protocol.protocol import Protocol
from bench.protocol.split import remarks_on_unused_data
from bench.protocol.tasks import NEXT, Task, find_task
from bench.run.request import check_tasks


@dataclass(frozen=True)
class Question:
    dataset: Dataset
    task: Task
    folds: tuple[Problem, ...]


def pose_question(source: Source, protocol: Protocol, tasks: Sequence[str]) -> Question:
    """For one task, which is `next` if none is named."""
    if len(set(tasks)) > 1:
        raise InputError(f"Give one --task, not {' and '.join(tasks)}. Each has queries of its own.")
    check_tasks(tasks, protocol)
    task = find_task(tasks[0]) if tasks else NEXT
    dataset = load_dataset(source)
    folds = make_problems(dataset, protocol, task.name)
    for remark in remarks_on_unused_data(dataset, protocol):
        logging.getLogger("poimark").warning("%s", remark)
    return Question(dataset, task, folds)
