"""From stored rows to the requests that make them again."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from bench.check.outcome import Outcome
from bench.data.source import Source
from bench.errors import InputError
from bench.protocol.protocol import Protocol, ProtocolKey
from bench.protocol.registry import ProtocolLike, builtin_protocols, find_protocol, is_file_name
from bench.registry import find_model, registered_models
from bench.report.captions import title_of
from bench.report.leaderboard import Leaderboard, Row
from bench.run.records import Result, protocol_of
from bench.run.request import ModelChoice, Request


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
    if missing := sorted(set(models) - {each.model for each in chosen}):
        raise InputError(f"Nothing can be compared: these boards have no row of {missing[0]}. Store one with --update.")
    if not chosen:
        raise InputError(
            "Nothing can be compared: these boards have no row of a registered model. Name the model's file."
        )
    others = [] if models else [(each.test_set, row.first) for each, row in rows if row.first.model not in names]
    return chosen, [
        Outcome("model", title_of(test_set), it.title, "not checked", "Name it to run it.") for test_set, it in others
    ]


def protocol_for(key: ProtocolKey, named: ProtocolLike | None) -> Protocol | None:
    """The protocol of stored rows. A user's is known only if it is named, since a stored path is never run."""
    protocol = builtin_protocols().get(key.name)
    if protocol is None and (isinstance(named, Protocol) or (named and is_file_name(named))):
        protocol = find_protocol(named)
    if protocol is None:
        return None
    return protocol.with_options(
        min_poi_checkins=key.min_poi_checkins,
        target_time=key.target_time,
        core=key.core or None,
        negatives=key.negatives or None,
        folds=key.folds if protocol.folds else None,
    )


def plan_reruns(
    rows: list[Rerun], source: Source, named: ProtocolLike | None, seeds: int | None
) -> Iterator[tuple[Request, list[Rerun]]]:
    """Rows with the same protocol and number of seeds share a request, so that their jobs can run side by side."""
    groups: dict[tuple[ProtocolKey, int], list[Rerun]] = defaultdict(list)
    for each in rows:
        groups[protocol_of(each.leaderboard.test_set), seeds or len(each.row.results)].append(each)
    for (key, count), members in groups.items():
        protocol = protocol_for(key, named)
        assert protocol is not None
        for models, batch in _choices(members):
            yield Request(models=models, source=source, protocol=protocol, seeds=count), batch


def _choices(rows: list[Rerun]) -> Iterator[tuple[list[ModelChoice], list[Rerun]]]:
    """A request has one choice for each title, so a row whose tasks differ in their settings takes several."""
    alike: dict[tuple[str, str, str], list[Rerun]] = defaultdict(list)
    for each in rows:
        alike[each.row.first.title, each.row.first.preset, json.dumps(each.changes)].append(each)
    waiting = list(alike.values())
    while waiting:
        turn = list({same[0].row.first.title: same for same in waiting}.values())
        waiting = [same for same in waiting if not any(same is each for each in turn)]
        yield [_choice(same) for same in turn], [each for same in turn for each in same]


def _choice(same: list[Rerun]) -> ModelChoice:
    stored = same[0].row.first
    tasks = [each.row.first.task for each in same]
    return ModelChoice(same[0].model, stored.label, stored.preset, same[0].changes, tasks)
