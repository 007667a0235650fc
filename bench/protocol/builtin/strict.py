"""The default protocol. Nothing in it looks ahead."""

import numpy as np

from bench.protocol.protocol import Protocol
from bench.protocol.rows import Rows, cut_by_time


def split(rows: Rows) -> np.ndarray:
    return cut_by_time(rows.time, [len(rows) * 8 // 10, len(rows) * 9 // 10])


STRICT = Protocol(
    name="strict",
    summary="The default: 80/10/10 by time; no filter looks ahead, and no user or target is dropped",
    method="80/10/10 by time",
    split=split,
    caveats=dict.fromkeys(("next", "topk", "ctr"), "To compare with papers, use --protocol published."),
    follows_from_checkins=True,
)
