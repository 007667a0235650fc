"""A baseline's Markdown tables, and the exact check that all its figures follow from its stored ranks."""

import difflib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from bench.cache import write_bytes
from bench.check.outcome import Outcome
from bench.evaluate.metrics import ctr_metrics, ranking_metrics
from bench.report.captions import board_title
from bench.report.formats import FORMATS
from bench.report.leaderboards import View, leaderboard_sheets
from bench.report.standings import Standings
from bench.run.records import Board, Result
from bench.run.store import safe_name

_MARKER = "<!-- Written by `python -m bench check --update`. -->"
_EXACT = 1e-9
_LINES_SHOWN = 4


def write_tables(root: Path, tables: list[Standings]) -> None:
    texts = _texts(root, tables)
    for path in _written(root) - texts.keys():
        path.unlink()
    for path, text in texts.items():
        write_bytes(path, text.encode())


def check_tables(root: Path, tables: list[Standings]) -> Iterator[Outcome]:
    yield from map(_check_metrics, tables)
    texts = _texts(root, tables)
    for path in sorted(texts.keys() | _written(root)):
        found = path.read_text("utf-8", "replace") if path.is_file() else ""
        lines = list(difflib.unified_diff(found.splitlines(), texts.get(path, "").splitlines(), n=0, lineterm=""))[2:]
        changes = [" ".join(line.split()) for line in lines if not line.startswith("@@")]
        detail = "\n".join(["The file (-) is not what the stored results give (+):", *changes[:_LINES_SHOWN]])
        yield Outcome("table", "", path.name, "differs" if changes else "same", detail * bool(changes))


def _check_metrics(standings: Standings) -> Outcome:
    """It names the figure that moved most."""
    board, moved = standings.board, []
    for result in (result for row in standings.rows for result in row.results):
        again = _recompute(board, result)
        moved += [(result, name, value, again.get(name, 0.0)) for name, value in result.metrics.items()]
    moved = [each for each in moved if not abs(each[2] - each[3]) <= _EXACT]
    if not moved:
        return Outcome("metrics", board_title(board), "all rows", "same")
    result, name, stored, now = max(moved, key=lambda each: abs(each[2] - each[3]))
    names = ", ".join(dict.fromkeys(each[1] for each in moved))
    detail = f"The stored ranks no longer give the stored {names}. Has a metric's formula changed?"
    return Outcome("metrics", board_title(board), result.title, "differs", detail, name, stored, now, _EXACT)


def _recompute(board: Board, result: Result) -> dict[str, float]:
    if result.threshold is not None:
        return ctr_metrics(result.answers, board.query, result.threshold)
    return ranking_metrics(board.task, result.answers, board.query)


def _texts(root: Path, tables: list[Standings]) -> dict[Path, str]:
    """A file for each dataset. It says nothing of today's code, so only a change of results changes it."""
    texts: dict[Path, str] = {}
    for standings in tables:
        timeless = replace(standings, rows=[replace(row, outdated=False) for row in standings.rows])
        path = root / f"{safe_name(standings.board.dataset)}.md"
        table = FORMATS["markdown"](leaderboard_sheets([timeless], View()))
        texts[path] = texts.get(path, f"{_MARKER}\n") + f"\n{table}\n"
    return texts


def _written(root: Path) -> set[Path]:
    return {path for path in root.glob("*.md") if path.read_bytes().startswith(_MARKER.encode())}
