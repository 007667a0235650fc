"""Each user's own check-ins, cut by time."""

import numpy as np

from bench.protocol.protocol import Protocol
from bench.protocol.rows import TEST, TRAIN, VALIDATION, Rows, group_sizes, position_in_group


def split(rows: Rows) -> np.ndarray:
    """A user's first check-in always trains, so that every user is known."""
    count, position = group_sizes(rows.user), position_in_group(rows.user)
    is_training = (position == 0) | (position < count * 8 // 10)
    return np.select([is_training, position < count * 9 // 10], [TRAIN, VALIDATION], TEST)


PER_USER = Protocol(
    name="per-user",
    summary="Each user's own 80/10/10 by time; it looks ahead",
    method="each user's own 80/10/10 by time",
    split=split,
    looks_ahead=True,
    follows_from_checkins=True,
)
