"""What the report says beyond the leaderboards: each board's answer, and a few further tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from bench.evaluate.metrics import PRIMARY
from bench.evaluate.significance import LEVEL
from bench.report import captions
from bench.report.leaderboards import SHOWN_METRICS
from bench.report.numbers import counted, duration
from bench.report.sheet import Column, Figure, Line, Sheet, interval_text, p_text
from bench.report.standings import Standings
from bench.report.verdicts import judge

_NAMED_TIES = 4


@dataclass(frozen=True)
class Finding:
    best: str
    figure: str
    is_clear: bool
    certainty: str
    cost: str


def finding_of(standings: Standings) -> Finding:
    metric, (best, *others) = PRIMARY[standings.board.task], standings.rows
    figures = judge(standings, metric).figures
    own, tied = (
        figures[best.first.title],
        [row.first.title for row in others if (figures[row.first.title].p or 0) >= LEVEL],
    )
    certainty = "No other model has been run."
    if tied:
        more = f" and {counted(len(tied) - _NAMED_TIES, 'other')}" * (len(tied) > _NAMED_TIES)
        certainty = f"It cannot be told apart from {', '.join(tied[:_NAMED_TIES])}{more}."
    elif others:
        second, p = others[0].first.title, max(figures[row.first.title].p or 0 for row in others)
        gap = own.value - figures[second].value
        certainty = f"It beats every other model (p {'≤ ' * (p >= 0.001)}{p_text(p)}), and leads {second} by {gap:.3f}."
    seconds = best.mean("fit_seconds") or 0
    memory = f", in {megabytes:,.0f} MB" if (megabytes := best.mean("peak_memory_mb")) else ""
    return Finding(
        best.first.title,
        f"{metric} {own.value:.3f}" + (f" (95%: {interval_text(own.interval, 3)})" if own.interval else ""),
        bool(others) and not tied,
        certainty,
        f"It fits in {duration(seconds) if seconds >= 0.1 else 'under 0.1 s'} and answers a query in "
        f"{best.mean('latency_ms') or 0:.1f} ms{memory}{', timed beside other jobs' * best.beside_others}.",
    )


def published_sheet(standings: Standings) -> Sheet | None:
    rows, columns = [row for row in standings.rows if row.first.published], []
    for metric in dict.fromkeys(name for row in rows for name in row.first.published):
        quoted = [row for row in rows if metric in row.first.published]
        columns += [
            Column("ours", {row.first.title: Figure(row.mean(metric) or 0) for row in quoted}, group=metric),
            Column("published", {row.first.title: Figure(row.first.published[metric]) for row in quoted}, group=metric),
        ]
    return Sheet("", "model", [Line(row.first.title, row.first.title) for row in rows], columns) if rows else None


def cold_start_sheet(standings: Standings) -> Sheet:
    metrics = [name for name in SHOWN_METRICS[standings.board.task][:4] if name in standings.metric_names]
    parts = [part for part in ("least active", "most active") if part in standings.board.slice_names]
    columns = [Column(name, judge(standings, name, part).figures, group=part) for part in parts for name in metrics]
    return Sheet("", "model", [Line(row.first.title, row.first.title) for row in standings.rows], columns)


def facts_sheet(exhibit: dict[str, Any]) -> Sheet:
    rows, columns = exhibit["rows"], []
    for title in dict.fromkeys(title for row in rows.values() for title in row):
        cells = {name: Figure(row[title]) for name, row in rows.items() if title in row}
        columns.append(Column(title, cells, digits=2 * any(cell.value % 1 for cell in cells.values())))
    return Sheet(exhibit["title"], "", [Line(name, name) for name in rows], columns)


def setup_sheet(tables: Sequence[Standings]) -> Sheet:
    results = [result for each in tables for row in each.rows for result in row.results]
    facts = {
        "models": lambda each: str(len(each.rows)),
        "seeds": lambda each: " or ".join(map(str, sorted({len(row.results) for row in each.rows}))),
        "tuning": lambda each: captions.tuning_of(each.rows),
        "data hash": lambda each: each.board.data_digest[:8],
        "last run": lambda each: max(result.recorded for row in each.rows for result in row.results)[:10],
    }
    lines = [Line(each.board.id, captions.board_title(each.board)) for each in tables]
    versions = sorted({f"{name} {version}" for result in results for name, version in result.versions.items()})
    return Sheet(
        "",
        "leaderboard",
        lines,
        [Column(title, {each.board.id: fact(each) for each in tables}) for title, fact in facts.items()],
        legend=[
            f"Hardware: {'; '.join(sorted({result.hardware for result in results}))}.",
            f"Software: {', '.join(versions)}.",
        ],
    )
