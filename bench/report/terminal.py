"""Leaderboards for the terminal."""

from collections.abc import Callable, Mapping

from rich.console import Console
from rich.table import Table
from rich.text import Text

from bench.report.captions import footer, heading, row_note
from bench.report.console import plain_table, print_table
from bench.report.standings import Row, Standings

SHOWN_METRICS = {
    "next": ("mrr", "acc@1", "acc@5", "acc@10", "acc@20", "ndcg@10"),
    "topk": ("recall@20", "recall@100", "precision@10", "hr@10", "ndcg@20"),
    "ctr": ("auc", "user_auc", "f1", "auc_nearby", "auc_same_category"),
}
_COSTS: dict[str, tuple[str, Callable[[float], str]]] = {
    "fit_seconds": ("fit s", "{:,.1f}".format),
    "score_seconds": ("score s", "{:,.1f}".format),
    "peak_memory_mb": ("peak MB", "{:,.0f}".format),
}
_BLANK = "–"


def print_standings(console: Console, standings: Standings) -> None:
    rows = standings.rows
    metrics = [name for name in SHOWN_METRICS[standings.board.task] if any(name in row.first.metrics for row in rows)]
    console.print(f"\n{heading(standings.board)}\n", style="bold")
    notes = [(row, note) for row in rows if (note := row_note(row))]
    if rows:
        table = plain_table(["#", "model"], [*metrics, *(title for title, _ in _COSTS.values())])
        best = {name: max(row.mean(name) or 0 for row in rows) for name in metrics}
        marks = {row.first.title: "*" for row, _ in notes}
        lead = [row.mean(metrics[0]) for row in rows]
        for row in rows:
            cells = [Text(_figure(row, name), "bold" if row.mean(name) == best[name] else "") for name in metrics]
            costs = [_BLANK if (cost := row.mean(name)) is None else show(cost) for name, (_, show) in _COSTS.items()]
            place = lead.index(row.mean(metrics[0])) + 1
            table.add_row(str(place), row.first.title + marks.get(row.first.title, ""), *cells, *costs)
            _add_reference(table, "  as published", row.first.published, metrics)
        _add_reference(table, "ceiling", standings.ceiling, metrics)
        print_table(console, table)
        console.print()
    for result in standings.absent:
        console.print(
            f"{result.title} {result.status}: {result.reason}",
            style="red" if result.status == "failed" else "",
        )
    for row, note in notes:
        console.print(f"* {row.first.title}: {note}.")
    console.print("\n".join(footer(standings)), style="dim")


def _figure(row: Row, metric: str) -> str:
    mean, spread = row.mean(metric), row.spread(metric)
    return _BLANK if mean is None else f"{mean:.4f}" + ("" if spread is None else f" ±{spread:.4f}")


def _add_reference(table: Table, title: str, figures: Mapping[str, float], metrics: list[str]) -> None:
    if figures.keys() & metrics:
        table.add_row(
            "",
            title,
            *(f"{figures[name]:.4f}" if name in figures else _BLANK for name in metrics),
            style="dim",
        )
