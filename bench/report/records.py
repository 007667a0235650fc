"""Leaderboards as plain JSON values."""

from typing import Any

from bench.report.captions import row_note
from bench.report.leaderboard import Leaderboard
from bench.report.verdicts import TIED, judge
from bench.report.view import View

_SHARED = (
    "model",
    "label",
    "dataset",
    "protocol",
    "task",
    "target_time",
    "core",
    "negatives",
    "folds",
    "looks_ahead",
    "external",
    "board",
    "queries",
    "preset",
    "settings",
    "tuning",
    "precision",
)
_COSTS = ("fit_seconds", "seconds_per_epoch", "score_seconds", "latency_ms", "parameters", "peak_memory_mb")


def leaderboard_records(leaderboards: list[Leaderboard], view: View) -> list[dict[str, Any]]:
    """One record for each row, with means over its seeds."""
    return [record for leaderboard in leaderboards for record in _records(leaderboard, view)]


def _records(leaderboard: Leaderboard, view: View) -> list[dict[str, Any]]:
    metrics = view.metrics_of(leaderboard)
    against = view.reference_in(leaderboard)
    verdicts = {name: judge(leaderboard, name, against=against) for name in metrics}
    lead = verdicts[metrics[0]]
    slices = {name: judge(leaderboard, metrics[0], name) for name in leaderboard.test_set.slice_names if view.slices}
    records = []
    for row in leaderboard.rows:
        first, title = row.first, row.first.title
        figures = {name: verdict.figures[title] for name, verdict in verdicts.items() if title in verdict.figures}
        records.append(
            {name: getattr(first, name) for name in _SHARED}
            | {
                "seeds": len(row.results),
                "metrics": {name: row.mean(name) for name in first.metrics},
                "beyond": {name: row.mean(name) for name in first.beyond},
                "spread": {name: row.spread(name) for name in first.metrics},
                "interval": {name: figure.interval for name, figure in figures.items()},
                "p": {name: figure.p for name, figure in figures.items()},
                "reference": lead.reference,
                "tied": title == lead.reference or (title in lead.figures and lead.figures[title].mark == TIED),
                "detectable_gap": lead.detectable_gaps.get(title),
                "slices": {name: each.figures[title].value for name, each in slices.items() if title in each.figures},
                "published": first.published,
                "note": row_note(row),
                "outdated": row.outdated,
                "shipped": row.shipped,
                "beside_others": row.beside_others,
            }
            | {name: row.mean(name) for name in _COSTS}
        )
    return records
