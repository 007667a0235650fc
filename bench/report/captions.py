"""The words around a leaderboard: its heading, the notes on its rows, and its footer."""

import numpy as np

from bench.protocol.options import TASKS
from bench.report.standings import Row, Standings
from bench.run.records import Board

_ORIGINS = {"simulated": " (simulated data)", "not the official rows": " (not the official rows)"}


def heading(board: Board) -> str:
    told = ", told the target's time" if board.target_time else ""
    return f"{board.task} on {board.dataset}{_ORIGINS.get(board.origin, '')}{told}: {TASKS[board.task]}"


def row_note(row: Row) -> str:
    result = row.first
    parts = [
        "from older code" if row.outdated else "",
        result.note,
        ", ".join(f"{key}={value}" for key, value in result.changed.items()),
    ]
    return "; ".join(part for part in parts if part)


def footer(standings: Standings) -> list[str]:
    board, rows = standings.board, standings.rows
    lines = [_test_set(board)]
    if standings.ceiling:
        lines.append(
            f"{1 - board.reachable.mean():.1%} of the targets are outside the catalogue and are misses for "
            "every model, which sets the ceiling."
        )
    if board.task == "ctr":
        lines.append("Guessing scores an AUC of 0.5, and always saying yes an F1 of 0.667.")
    if rows:
        seeds = sorted({len(row.results) for row in rows})
        spread = "1 seed" if seeds == [1] else f"mean ± standard deviation of {' or '.join(map(str, seeds))} seeds"
        presets, hardware = (sorted({getattr(row.first, name) for row in rows}) for name in ("preset", "hardware"))
        if "default" in presets:
            lines.append(
                "Default sizes and training settings are ours, chosen for a CPU; --preset paper has the papers'."
            )
        lines.append(f"Preset {' and '.join(presets)}, no tuning trials, {spread}. Run on {'; '.join(hardware)}.")
    lines.append(_protocol(standings))
    return lines


def _test_set(board: Board) -> str:
    users = len(np.unique(board.user[board.query]))
    unit = {"next": "queries", "topk": "new places", "ctr": "pairs"}[board.task]
    return (
        f"{len(board.query):,} {unit} of {users:,} users, {' to '.join(board.test_period)}; "
        f"{board.n_pois:,} POIs with {board.min_poi_checkins}+ training check-ins; data {board.data_digest[:8]}."
    )


def _protocol(standings: Standings) -> str:
    board = standings.board
    opening = f"Protocol {board.protocol} ({board.pipeline})"
    if board.protocol == "strict":
        return f"{opening}. To compare with papers, use --protocol published."
    if board.task == "next":
        return f"{opening}. Its filters count future check-ins, and it drops targets that were not seen in training."
    quoted = any(row.first.published for row in standings.rows)
    caveat = " The paper does not state its sampling or its split exactly, so its figures only orient." * quoted
    return f"{opening}. It drops users and POIs that were not seen in training.{caveat}"
