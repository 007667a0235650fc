"""A baseline's Markdown tables, and the exact check that all its figures follow from its stored ranks."""

import difflib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from bench.cache import write_bytes
from bench.check.outcome import Outcome
from bench.report.captions import title_of
from bench.report.formats import FORMATS
from bench.report.leaderboard import Leaderboard
from bench.report.leaderboard_tables import leaderboard_tables
from bench.report.studies import studies_with_leaderboards, study_tables
from bench.report.table import Table
from bench.report.trials import latest_studies, summary_tables, trials_table
from bench.report.view import View
from bench.run.measuring import metrics_of
from bench.run.records import TestSet
from bench.run.store import Store, safe_name
from bench.study.studies import Study, stored_studies

_MARKER = "<!-- Written by `python -m bench check --update`. -->"
_EXACT = 1e-9
_LINES_SHOWN = 4


def write_tables(store: Store, leaderboards: list[Leaderboard]) -> None:
    texts = _texts(store, leaderboards, studies_with_leaderboards(store))
    for path in _written(store) - texts.keys():
        path.unlink()
    for path, text in texts.items():
        write_bytes(path, text.encode())


def check_tables(store: Store, leaderboards: list[Leaderboard]) -> Iterator[Outcome]:
    studies = studies_with_leaderboards(store)
    for each in [store, *(study_store for _, study_store in stored_studies(store))]:
        yield from (_check_metrics(each, test_set) for test_set in each.test_sets())
    texts = _texts(store, leaderboards, studies)
    for path in sorted(texts.keys() | _written(store)):
        found = path.read_text("utf-8", "replace") if path.is_file() else ""
        lines = list(difflib.unified_diff(found.splitlines(), texts.get(path, "").splitlines(), n=0, lineterm=""))[2:]
        changes = [" ".join(line.split()) for line in lines if not line.startswith("@@")]
        detail = "\n".join(["The file (-) is not what the stored results give (+):", *changes[:_LINES_SHOWN]])
        name = path.relative_to(store.root).as_posix()
        yield Outcome("table", "", name, "differs" if changes else "same", detail if changes else "")


def _check_metrics(store: Store, test_set: TestSet) -> Outcome:
    """It names the figure that moved most."""
    moved = []
    for result in store.results_as_written(test_set):
        again = metrics_of(result, test_set)
        moved += [(result, name, value, again.get(name, 0.0)) for name, value in result.metrics.items()]
    moved = [each for each in moved if not abs(each[2] - each[3]) <= _EXACT]
    if not moved:
        return Outcome("metrics", title_of(test_set), "all rows", "same")
    result, name, stored, now = max(moved, key=lambda each: abs(each[2] - each[3]))
    names = ", ".join(dict.fromkeys(each[1] for each in moved))
    detail = f"The stored ranks no longer give the stored {names}. Has a metric's formula changed?"
    return Outcome("metrics", title_of(test_set), result.title, "differs", detail, name, stored, now, _EXACT)


def _texts(
    store: Store, leaderboards: list[Leaderboard], studies: list[tuple[Study, list[Leaderboard]]]
) -> dict[Path, str]:
    """A file for each dataset, for each model's studies, and for each model's trials."""
    tables: dict[Path, list[Table]] = defaultdict(list)
    for leaderboard in leaderboards:
        path = store.root / f"{safe_name(leaderboard.test_set.dataset)}.md"
        tables[path] += leaderboard_tables([_timeless(leaderboard)], View())
    for study, found in studies:
        path = store.root / "studies" / f"{safe_name(study.model)}.md"
        tables[path] += study_tables(study, [*map(_timeless, found)])
    if tunings := latest_studies(store.tunings()):
        tables[store.tuning_folder / "README.md"] = summary_tables(tunings)
    for tuning in tunings:
        tables[store.tuning_folder / f"{safe_name(tuning.model)}.md"].append(trials_table(tuning))
    return {path: f"{_MARKER}\n\n{FORMATS['markdown'](each)}\n" for path, each in tables.items()}


def _timeless(leaderboard: Leaderboard) -> Leaderboard:
    """It says nothing of today's code, so only a change of results changes its table."""
    return replace(leaderboard, rows=[replace(row, outdated=False) for row in leaderboard.rows])


def _written(store: Store) -> set[Path]:
    paths = [*store.root.glob("*.md"), *store.root.glob("*/*.md")]
    return {path for path in paths if path.read_bytes().startswith(_MARKER.encode())}
