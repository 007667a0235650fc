"""Leaderboards as plain JSON values."""

from typing import Any

from bench.report.captions import row_note
from bench.report.standings import Standings

_SHARED = (
    "model",
    "label",
    "dataset",
    "protocol",
    "task",
    "target_time",
    "board",
    "queries",
    "preset",
    "settings",
)
_COSTS = ("fit_seconds", "seconds_per_epoch", "score_seconds", "latency_ms", "parameters", "peak_memory_mb")


def standings_records(tables: list[Standings]) -> list[dict[str, Any]]:
    """One record for each row, with means over its seeds."""
    return [
        {name: getattr(row.first, name) for name in _SHARED}
        | {
            "seeds": len(row.results),
            "metrics": {name: row.mean(name) for name in row.first.metrics},
            "spread": {name: row.spread(name) for name in row.first.metrics},
            "published": row.first.published,
            "note": row_note(row),
            "outdated": row.outdated,
        }
        | {name: row.mean(name) for name in _COSTS}
        for standings in tables
        for row in standings.rows
    ]
