"""A paper's last row: its own model against the best baseline in each column."""

from collections.abc import Mapping

from bench.report.leaderboard import Leaderboard, Row
from bench.report.table import Figure


def proposed_row(leaderboard: Leaderboard, name: str | None) -> Row | None:
    """The named row; or else the best of the user's own, or the best of all if the user has none."""
    if name:
        return leaderboard.find(name)
    return next((row for row in leaderboard.rows if row.is_users), next(iter(leaderboard.rows), None))


def improvement_in(leaderboard: Leaderboard, proposed: Row, figures: Mapping[str, Figure], sign: int) -> float | None:
    """As a share of the best baseline's figure. Other rows of the same model are no baselines."""
    others = [row.first.title for row in leaderboard.rows if row.first.model != proposed.first.model]
    baselines = [figures[title].value for title in others if title in figures]
    if not baselines or proposed.first.title not in figures:
        return None
    best = max(baselines, key=lambda value: sign * value)
    return sign * (figures[proposed.first.title].value - best) / abs(best) if best else None
