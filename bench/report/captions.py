"""The words around a leaderboard: its heading, the notes on its rows, its legend and its footer."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from bench.kit.processor import FULL_PRECISION
from bench.protocol.registry import DEFAULT_PROTOCOL, builtin_protocols
from bench.protocol.tasks import TASKS
from bench.report.leaderboard import Leaderboard, Row
from bench.report.verdicts import BETTER, TIED, WORSE, Verdict
from bench.run.records import TestSet, Tuning, protocol_of

CROWDED = "~"
METHOD = "model confidence set over users, which allows for every pair of rows in the column; 5% level"
LOOKS_AHEAD = "This protocol looks ahead: its filters or its training rows include check-ins later than some targets."
WELL_TUNED = 10
"""Completed trials."""
_ORIGINS = {"simulated": " (simulated data)", "not the official rows": " (not the official rows)"}
_EXPLANATIONS = {
    "first, listed": "First, listed: first visits to POIs in the catalogue.",
    "most active": "Most and least active: 30% of the users each, by training trajectories; new users count as least.",
    "head POI": "Head: the most visited 20% of the catalogue. Tail: the rest of it.",
    "unseen POI": "Unseen: outside the catalogue, and so a miss for every model.",
    "trip of 1": "Trip: the number of check-ins in the current trajectory so far.",
}


def dataset_title(test_set: TestSet) -> str:
    return test_set.dataset + _ORIGINS.get(test_set.origin, "")


def title_of(record: TestSet | Tuning) -> str:
    title = f"{record.task} on {record.dataset}, {protocol_of(record).title}"
    return f"{title}, target time known" if record.target_time else title


def identity_of(test_sets: Sequence[TestSet]) -> dict[str, str]:
    """The columns that tell a table's lines from any other's in one CSV file, as far as these test sets share them."""
    names = ["dataset", "protocol", "task", "target_time", "min_poi_checkins", "data_digest", "id"]
    used = protocol_of(test_sets[0]).identity
    names += [name for name in ("core", "negatives", "folds") if name in used]
    if test_sets[0].looks_ahead:
        names.append("looks_ahead")
    values = {name: {getattr(test_set, name) for test_set in test_sets} for name in names}
    shared = {"board" if name == "id" else name: found.pop() for name, found in values.items() if len(found) == 1}
    return {name: str(value).lower() if isinstance(value, bool) else str(value) for name, value in shared.items()}


def heading(test_sets: Sequence[TestSet]) -> str:
    """The test sets share their task and protocol."""
    task = TASKS[test_sets[0].task]
    return f"{task.name} on {_setting(test_sets)}: {task.question}"


def paper_heading(test_sets: Sequence[TestSet]) -> str:
    return f"{TASKS[test_sets[0].task].title} on {_setting(test_sets)}."


def _setting(test_sets: Sequence[TestSet]) -> str:
    """The datasets and the protocol. The default protocol goes without saying."""
    words = [" and ".join(dict.fromkeys(map(dataset_title, test_sets)))]
    if (protocol := protocol_of(test_sets[0]).title) != DEFAULT_PROTOCOL:
        words.append(protocol)
    if test_sets[0].target_time:
        words.append("target time known")
    if any(each.looks_ahead for each in test_sets):
        words.append("looks ahead")
    return ", ".join(words)


def row_note(row: Row) -> str:
    result = row.first
    parts = [
        "from older code" if row.outdated else "",
        "not checked for leaks" if any(each.leak_guard == "off" for each in row.results) else "",
        "external predictions, which no leak check can reach" if result.external else "",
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
    if leaderboard.task.scores_pairs:
        lines.append("Guessing scores an AUC of 0.5, and always saying yes an F1 of 0.667.")
        if test_set.negatives:
            lines.append("The pairs are the usual ones. The sampled negatives serve only to choose each model's epoch.")
    elif test_set.negatives:
        lines.append(
            f"Targets are ranked among {test_set.negatives:,} sampled places, the same for every model. The figures "
            "are far above those on the whole catalogue, and may put models in another order."
        )
    if fitted := [row for row in rows if not row.first.external]:
        presets = sorted({row.first.preset for row in fitted})
        if "default" in presets:
            lines.append(
                "Default sizes and training settings are ours, chosen for a CPU; --preset paper has the papers'."
            )
        method = f"Preset {' and '.join(presets)}, {tuning_of(fitted)}, {seeds_of(fitted)}"
        lines.append(f"{prefix}{method}. Timed on {hardware_of(fitted)}.")
    lines += _precisions(rows)
    if any(row.shipped for row in rows):
        own = ", ".join(row.first.title for row in rows if not row.shipped)
        which = f"All rows but {own}" if own else "All rows"
        lines.append(f"{prefix}{which} are those that ship with poimark, and were timed elsewhere.")
    if any(row.beside_others for row in rows):
        lines.append(f"{CROWDED}: timed beside other jobs, which may have slowed it.")
    lines.append(protocol_sentence(leaderboard))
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
    period = " to ".join(test_set.test_period)
    unit = TASKS[test_set.task].targets
    catalogue = f"{test_set.n_pois:,} POIs with {test_set.min_poi_checkins}+ training check-ins"
    if test_set.folds > 1:
        catalogue = f"up to {catalogue}"
    return f"{len(test_set.query):,} {unit} of {users:,} users, {period}; {catalogue}; data {test_set.data_digest[:8]}."


def _precisions(rows: Sequence[Row]) -> list[str]:
    """A line for each reduced precision, with the rows that were trained at it."""
    titles: dict[str, dict[str, None]] = defaultdict(dict)
    for row in rows:
        for precision in {result.precision for result in row.results} - {"", FULL_PRECISION}:
            is_whole = all(result.precision == precision for result in row.results)
            titles[precision][row.first.title if is_whole else f"some seeds of {row.first.title}"] = None
    return [f"Trained with {precision} products: {', '.join(titles[precision])}." for precision in sorted(titles)]


def protocol_sentence(leaderboard: Leaderboard) -> str:
    test_set = leaderboard.test_set
    sentences = [f"Protocol {protocol_of(test_set).title} ({test_set.pipeline})."]
    if test_set.looks_ahead:
        sentences.append(LOOKS_AHEAD)
    if protocol := builtin_protocols().get(test_set.protocol):
        sentences.append(protocol.caveats.get(test_set.task, ""))
    if leaderboard.task.asks_for_new_pois and any(row.first.published for row in leaderboard.rows):
        sentences.append(
            "The paper does not state its sampling or its split exactly, so its figures are a rough guide, and can't "
            "be compared directly with ours."
        )
    return " ".join(filter(None, sentences))
