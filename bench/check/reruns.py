"""From stored rows to the requests that make them again."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from bench.check.outcome import Outcome
from bench.data.source import Source
from bench.errors import InputError
from bench.registry import find_model, registered_models
from bench.report.captions import test_set_title
from bench.report.leaderboard import Leaderboard, Row
from bench.run.records import Result, protocol_of
from bench.run.request import Request


@dataclass(frozen=True)
class Rerun:
    leaderboard: Leaderboard
    row: Row
    model: str
    """What to run it by: a registered name, or the file that the user named."""

    @property
    def changes(self) -> dict[str, Any]:
        """What the row had changed or tuned. The rest are today's defaults, so that a change to them is noticed."""
        stored = self.row.first
        return stored.settings if stored.tuning and "adopted_from" not in stored.tuning else stored.changed

    def among(self, results: list[Result]) -> list[Result]:
        return [each for each in results if (each.title, each.task) == (self.row.first.title, self.row.first.task)]


def choose_rows(leaderboards: list[Leaderboard], models: Sequence[str]) -> tuple[list[Rerun], list[Outcome]]:
    """The rows of these models, or of all registered ones; and those left out. A stored path is never run."""
    names = {find_model(name).name: name for name in models} or {name: name for name in registered_models()}
    rows = [(each, row) for each in leaderboards for row in each.rows]
    chosen = [Rerun(each, row, names[row.first.model]) for each, row in rows if row.first.model in names]
    for name in set(models) - {each.model for each in chosen}:
        raise InputError(f"Nothing can be compared: these boards have no row of {name}. Store one with --update.")
    if not chosen:
        raise InputError(
            "Nothing can be compared: these boards have no row of a registered model. Name the model's file."
        )
    others = [] if models else [(each.test_set, row.first) for each, row in rows if row.first.model not in names]
    return chosen, [
        Outcome("model", test_set_title(test_set), it.title, "not checked", "Name it to run it.")
        for test_set, it in others
    ]


def plan_reruns(rows: list[Rerun], source: Source, seeds: int | None) -> Iterator[tuple[Request, list[Rerun]]]:
    """Models that are asked for alike share a request, so that their jobs can run side by side."""
    by_model: dict[tuple[str, Any], list[Rerun]] = defaultdict(list)
    by_request: dict[tuple[tuple[str, ...], Any], list[Rerun]] = defaultdict(list)
    for each in rows:
        stored, protocol = each.row.first, protocol_of(each.leaderboard.test_set)
        manner = (protocol, seeds or len(each.row.results), stored.preset, json.dumps(each.changes), stored.label)
        by_model[each.model, manner].append(each)
    for (_, manner), members in by_model.items():
        by_request[tuple(dict.fromkeys(each.row.first.task for each in members)), manner] += members
    for (tasks, (protocol, count, preset, _, label)), members in by_request.items():
        models = list(dict.fromkeys(each.model for each in members))
        yield Request(models, False, source, tasks, protocol, count, preset, members[0].changes, label), members
