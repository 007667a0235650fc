"""What the report says beyond the leaderboards: each test set's answer, and a few further tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from bench.report import captions
from bench.report.leaderboard import Leaderboard, Row
from bench.report.numbers import counted, duration
from bench.report.table import Column, Figure, Line, Table, interval_text, p_text
from bench.report.verdicts import judge
from bench.stats.users import LEVEL

_NAMED_TIES = 4


@dataclass(frozen=True)
class Headline:
    best: str
    figure: str
    is_clear: bool
    certainty: str
    cost: str


def headline_of(leaderboard: Leaderboard) -> Headline:
    metric = leaderboard.task.primary
    best, *others = leaderboard.rows
    figures = judge(leaderboard, metric).figures
    own = figures[best.first.title]
    tied = [row.first.title for row in others if (figures[row.first.title].p or 0) >= LEVEL]
    certainty = "No other model has been run."
    if len(tied) > _NAMED_TIES:
        more = counted(len(tied) - _NAMED_TIES, "other")
        certainty = f"It cannot be told apart from {', '.join(tied[:_NAMED_TIES])} and {more}."
    elif tied:
        certainty = f"It cannot be told apart from {', '.join(tied)}."
    elif others:
        second = others[0].first.title
        p = p_text(max(figures[row.first.title].p or 0 for row in others))
        bound = p if p.startswith("<") else f"≤ {p}"
        certainty = (
            f"It beats every other model (p {bound}), and leads {second} by {own.value - figures[second].value:.3f}."
        )
    figure = f"{metric} {own.value:.3f}"
    if own.interval:
        figure += f" (95%: {interval_text(own.interval, 3)})"
    return Headline(best.first.title, figure, bool(others) and not tied, certainty, _cost_of(best))


def _cost_of(row: Row) -> str:
    if row.first.external:
        return "Its predictions are external, so it was neither timed nor checked for leaks."
    seconds = row.mean("fit_seconds") or 0
    text = f"It fits in {duration(seconds) if seconds >= 0.1 else 'under 0.1 s'}"
    text += f" and answers a query in {row.mean('latency_ms') or 0:.1f} ms"
    if megabytes := row.mean("peak_memory_mb"):
        text += f", in {megabytes:,.0f} MB"
    if row.beside_others:
        text += ", timed beside other jobs"
    return f"{text}."


def published_table(leaderboard: Leaderboard) -> Table | None:
    rows = [row for row in leaderboard.rows if row.first.published]
    columns = []
    for metric in dict.fromkeys(name for row in rows for name in row.first.published):
        quoted = [row for row in rows if metric in row.first.published]
        columns += [
            Column("ours", {row.first.title: Figure(row.mean(metric) or 0) for row in quoted}, group=metric),
            Column("published", {row.first.title: Figure(row.first.published[metric]) for row in quoted}, group=metric),
        ]
    return Table("", "model", [Line(row.first.title, row.first.title) for row in rows], columns) if rows else None


def cold_start_table(leaderboard: Leaderboard) -> Table:
    metrics = [name for name in leaderboard.task.shown[:4] if name in leaderboard.metric_names]
    parts = [part for part in ("least active", "most active") if part in leaderboard.test_set.slice_names]
    columns = [Column(name, judge(leaderboard, name, part).figures, group=part) for part in parts for name in metrics]
    return Table("", "model", [Line(row.first.title, row.first.title) for row in leaderboard.rows], columns)


def facts_table(exhibit: dict[str, Any]) -> Table:
    rows = exhibit["rows"]
    columns = []
    for title in dict.fromkeys(title for row in rows.values() for title in row):
        cells = {name: Figure(row[title]) for name, row in rows.items() if title in row}
        columns.append(Column(title, cells, digits=2 * any(cell.value % 1 for cell in cells.values())))
    return Table(exhibit["title"], "", [Line(name, name) for name in rows], columns)


def setup_table(leaderboards: Sequence[Leaderboard]) -> Table:
    results = [result for each in leaderboards for row in each.rows for result in row.results]
    facts = {
        "models": lambda each: str(len(each.rows)),
        "seeds": lambda each: " or ".join(map(str, sorted({len(row.results) for row in each.rows}))),
        "tuning": lambda each: captions.tuning_of(each.rows),
        "data hash": lambda each: each.test_set.data_digest[:8],
        "last run": lambda each: max(result.recorded for row in each.rows for result in row.results)[:10],
    }
    lines = [Line(each.test_set.id, captions.title_of(each.test_set)) for each in leaderboards]
    versions = sorted({f"{name} {version}" for result in results for name, version in result.versions.items()})
    return Table(
        "",
        "leaderboard",
        lines,
        [Column(title, {each.test_set.id: fact(each) for each in leaderboards}) for title, fact in facts.items()],
        legend=[
            f"Hardware: {'; '.join(sorted({result.hardware for result in results if result.hardware}))}.",
            f"Software: {', '.join(versions)}.",
        ],
    )
