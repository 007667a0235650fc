"""Leave one out, as papers on sequential recommendation do."""

import numpy as np

from bench.protocol.protocol import Protocol
from bench.protocol.rows import TEST, TRAIN, VALIDATION, Rows, group_sizes, position_in_group

_MIN_CHECKINS = 3


def split(rows: Rows) -> np.ndarray:
    count = group_sizes(rows.user)
    later = count - 1 - position_in_group(rows.user)
    return np.select([count < _MIN_CHECKINS, later == 0, later == 1], [TRAIN, TEST, VALIDATION], TRAIN)


LOO = Protocol(
    name="loo",
    summary="Leave one out: each user's last check-in tests, and the one before validates; it looks ahead",
    method="each user's last check-in held out",
    split=split,
    looks_ahead=True,
    follows_from_checkins=True,
)
