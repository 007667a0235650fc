"""The words around a leaderboard: its heading, the notes on its rows, its legend and its footer."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from bench.kit.processor import FULL_PRECISION
from bench.protocol.options import TASKS
from bench.report.leaderboard import Leaderboard, Row
from bench.report.verdicts import BETTER, TIED, WORSE, Verdict
from bench.run.records import TestSet

CROWDED = "~"
METHOD = "model confidence set over users, which allows for every pair of rows in the column; 5% level"
WELL_TUNED = 10
"""Completed trials."""
_ORIGINS = {"simulated": " (simulated data)", "not the official rows": " (not the official rows)"}
_EXPLANATIONS = {
    "first, listed": "First, listed: first visits to POIs in the catalogue.",
    "most active": "Most and least active: 30% of the users each, by training trajectories; new users count as least.",
    "head POI": "Head: the most visited 20% of the catalogue. Tail: the rest of it.",
    "unseen POI": "Unseen: outside the catalogue, and so a miss for every model.",
    "trip of 1": "Trip: the check-ins of the current trajectory so far.",
    "coverage@10": "Coverage: the share of the catalogue that is in some top ten. It has no test.",
    "popularity@10": "Popularity: the top ten's mean percentile by training check-ins. A random list has 0.5.",
    "category_hit@1": "Category hit: how often the top answer shares a category with a target.",
    "km@1": "Km: the mean distance from the top answer to the nearest target.",
}


def dataset_title(test_set: TestSet) -> str:
    return test_set.dataset + _ORIGINS.get(test_set.origin, "")


def test_set_title(test_set: TestSet) -> str:
    return f"{test_set.task} on {test_set.dataset}, {test_set.protocol}{', told the time' * test_set.target_time}"


def identity_of(test_sets: Sequence[TestSet]) -> dict[str, str]:
    """The columns that tell a board's lines from any other's in one CSV file, as far as these boards share them."""
    names = ("dataset", "protocol", "task", "target_time", "min_poi_checkins", "data_digest", "id")
    values = {name: {getattr(test_set, name) for test_set in test_sets} for name in names}
    shared = {"board" if name == "id" else name: found.pop() for name, found in values.items() if len(found) == 1}
    return {name: str(value).lower() if isinstance(value, bool) else str(value) for name, value in shared.items()}


def heading(test_sets: Sequence[TestSet]) -> str:
    """The boards share their task."""
    names = " and ".join(dict.fromkeys(map(dataset_title, test_sets)))
    told = ", told the target's time" if test_sets[0].target_time else ""
    return f"{test_sets[0].task} on {names}{told}: {TASKS[test_sets[0].task]}"


def row_note(row: Row) -> str:
    result = row.first
    parts = [
        "from older code" if row.outdated else "",
        "not checked for leaks" if any(each.leak_guard == "off" for each in row.results) else "",
        "tuned on older code" if result.tuning.get("older_code") else "",
        "undertuned" if result.tuning.get("completed", WELL_TUNED) < WELL_TUNED else "",
        result.note,
        ", ".join(f"{key}={value}" for key, value in result.changed.items()),
    ]
    return "; ".join(part for part in parts if part)


def legend(verdicts: Mapping[str, Verdict], against: Row | None) -> list[str]:
    lines = []
    if any(figure.p is not None for verdict in verdicts.values() for figure in verdict.figures.values()):
        reference = "the best of its column"
        if against:
            reference = f"{against.first.title}; {BETTER} and {WORSE}: better and worse than it"
        lines.append(f"{TIED}: cannot be told apart from {reference} ({METHOD}).")
    return lines


def explanations(titles: Sequence[str]) -> list[str]:
    return [text for title, text in _EXPLANATIONS.items() if title in titles]


def footer(leaderboard: Leaderboard, prefix: str = "") -> list[str]:
    test_set, rows = leaderboard.test_set, leaderboard.rows
    lines = [prefix + size_of(test_set)]
    if leaderboard.ceiling:
        lines.append(
            f"{prefix}{1 - test_set.reachable.mean():.1%} of the targets are outside the catalogue and are misses for "
            "every model, which sets the ceiling."
        )
    if test_set.task == "ctr":
        lines.append("Guessing scores an AUC of 0.5, and always saying yes an F1 of 0.667.")
    if rows:
        presets = sorted({row.first.preset for row in rows})
        if "default" in presets:
            lines.append(
                "Default sizes and training settings are ours, chosen for a CPU; --preset paper has the papers'."
            )
        method = f"Preset {' and '.join(presets)}, {tuning_of(rows)}, {seeds_of(rows)}"
        lines.append(f"{prefix}{method}. Timed on {hardware_of(rows)}.")
    lines += _precisions(rows)
    if any(row.shipped for row in rows):
        own = ", ".join(row.first.title for row in rows if not row.shipped)
        lines.append(
            f"{prefix}All rows{f' but {own}' * bool(own)} are those that ship with poimark, and were timed elsewhere."
        )
    if any(row.beside_others for row in rows):
        lines.append(f"{CROWDED}: timed beside other jobs, which may have slowed it.")
    lines.append(_protocol(leaderboard))
    return lines


def seeds_of(rows: Sequence[Row]) -> str:
    seeds = sorted({len(row.results) for row in rows})
    return "1 seed" if seeds == [1] else f"mean ± standard deviation of {' or '.join(map(str, seeds))} seeds"


def hardware_of(rows: Sequence[Row]) -> str:
    """It names the rows that were not timed where most were, since their times are not comparable."""
    titles = defaultdict(list)
    for row in rows:
        titles[row.timed[0].hardware].append(row.first.title)
    usual, *others = sorted(titles, key=lambda hardware: (-len(titles[hardware]), hardware))
    return "; ".join([usual, *(f"{', '.join(titles[each])} on {each}" for each in others)])


def tuning_of(rows: Sequence[Row]) -> str:
    trials = sorted(row.first.tuning["trials"] for row in rows if row.first.tuning)
    if not trials:
        return "no tuning trials"
    who = "each model" if len(trials) == len(rows) else f"{len(trials)} of the {len(rows)} models"
    others = {row.first.tuning.get("adopted_from") for row in rows} - {None, rows[0].first.protocol}
    where = "".join(f" (defaults were tuned under the {protocol} protocol)" for protocol in others)
    return f"{' to '.join(map(str, dict.fromkeys([trials[0], trials[-1]])))} tuning trials for {who}{where}"


def size_of(test_set: TestSet) -> str:
    users = len(np.unique(test_set.user[test_set.query]))
    unit = {"next": "queries", "topk": "new places", "ctr": "pairs"}[test_set.task]
    return (
        f"{len(test_set.query):,} {unit} of {users:,} users, {' to '.join(test_set.test_period)}; "
        f"{test_set.n_pois:,} POIs with {test_set.min_poi_checkins}+ training check-ins; data {test_set.data_digest[:8]}."
    )


def _precisions(rows: Sequence[Row]) -> list[str]:
    """A line for each reduced precision, with the rows that were trained at it."""
    titles: dict[str, dict[str, None]] = defaultdict(dict)
    for row in rows:
        for precision in {result.precision for result in row.results} - {"", FULL_PRECISION}:
            is_whole = all(result.precision == precision for result in row.results)
            titles[precision][row.first.title if is_whole else f"some seeds of {row.first.title}"] = None
    return [f"Trained with {precision} products: {', '.join(titles[precision])}." for precision in sorted(titles)]


def _protocol(leaderboard: Leaderboard) -> str:
    test_set = leaderboard.test_set
    opening = f"Protocol {test_set.protocol} ({test_set.pipeline})"
    if test_set.protocol == "strict":
        return f"{opening}. To compare with papers, use --protocol published."
    if test_set.task == "next":
        return f"{opening}. Its filters count future check-ins, and it drops targets that were not seen in training."
    quoted = any(row.first.published for row in leaderboard.rows)
    caveat = " The paper does not state its sampling or its split exactly, so its figures only orient." * quoted
    return f"{opening}. It drops users and POIs that were not seen in training.{caveat}"
