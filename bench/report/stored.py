"""Finding the leaderboards of a results folder."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bench.data.registry import expand_groups
from bench.errors import InputError, unknown_name
from bench.protocol.protocol import Protocol
from bench.protocol.registry import DEFAULT_PROTOCOL, builtin_protocols, find_protocol, is_file_name
from bench.protocol.tasks import TASKS, find_task
from bench.report.leaderboard import Leaderboard, make_leaderboard
from bench.run.records import Result, TestSet, protocol_of
from bench.run.store import Store


def stored_leaderboards(
    store: Store, datasets: Sequence[str], tasks: Sequence[str], protocol: str | Path | Protocol | None
) -> list[Leaderboard]:
    """The leaderboards of all stored test sets that match. Shipped ones serve where the store has none."""
    for task in tasks:
        find_task(task)
    own = sorted(store.test_sets(), key=_order)
    shipped = sorted(store.beneath.test_sets(), key=_order) if store.beneath else []
    protocol_name = _name_of(protocol, {test_set.protocol for test_set in own})
    if not own + shipped:
        raise InputError(f"There are no results in {store.root}. Make some: python -m bench run --all --dataset demo")

    def matching(test_sets: list[TestSet], dataset: str) -> list[TestSet]:
        return [
            test_set
            for test_set in test_sets
            if test_set.task in (tasks or TASKS)
            and protocol_name in (None, test_set.protocol)
            and (not dataset or _is_named(test_set, dataset))
        ]

    def named(dataset: str) -> list[TestSet]:
        """Of a group, those of its datasets that have results."""
        return [each for name in expand_groups([dataset]) for each in matching(own, name) or matching(shipped, name)]

    groups = [named(dataset) for dataset in datasets or [""]]
    if not all(groups):
        held = sorted({f"{test_set.dataset} {test_set.protocol} {test_set.task}" for test_set in own + shipped})
        raise InputError(f"No results in {store.root} match. It has: {'; '.join(held)}.")
    return [_stored(store, test_set) for test_set in dict.fromkeys(each for group in groups for each in group)]


def _name_of(protocol: str | Path | Protocol | None, stored: set[str]) -> str | None:
    """A user's protocol may be given by its name, now that it has results."""
    if protocol is None or (isinstance(protocol, str) and protocol in stored):
        return protocol
    if isinstance(protocol, str) and not is_file_name(protocol) and protocol.lower() not in builtin_protocols():
        raise unknown_name("protocol", protocol, {*builtin_protocols(), *stored})
    return find_protocol(protocol).name


def _stored(store: Store, test_set: TestSet) -> Leaderboard:
    """A row of the user's own takes the place of a shipped one."""
    own = store.results(test_set)
    titles = {result.title for result in own}
    found = _shipped_results(store.beneath, test_set) if store.beneath else []
    shipped = [each for each in found if each.title not in titles]
    leaderboard = make_leaderboard(test_set, own + shipped)
    rows = [replace(row, shipped=row.first.title not in titles) for row in leaderboard.rows]
    return replace(leaderboard, rows=rows)


def _shipped_results(shipped: Store, test_set: TestSet) -> list[Result]:
    """Those for the same queries, which may have come from the same rows under another name."""
    same = [each for each in shipped.test_sets() if each.asks_the_same_as(test_set)]
    results = [result for each in same for result in shipped.results(each)]
    return [replace(each, board=test_set.id, dataset=test_set.dataset, protocol=test_set.protocol) for each in results]


def _order(test_set: TestSet) -> tuple[str, bool, str, bool, int]:
    protocol = protocol_of(test_set)
    is_other = protocol.name != DEFAULT_PROTOCOL
    return test_set.dataset, is_other, protocol.title, protocol.target_time, list(TASKS).index(test_set.task)


def _is_named(test_set: TestSet, dataset: str) -> bool:
    """`dataset` may be the path that was given to `run`."""
    path = Path(dataset)
    return test_set.dataset.lower() in (path.resolve().name.lower(), path.stem.lower())
