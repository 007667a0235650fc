"""Comparing two rows of scores by the order that they give, which no mask or scale can hide."""

import numpy as np

ROUNDING = 1e-4
"""The share of their size by which two scores may differ and still count as equal."""
_LAST_DIGITS = 64
"""A change of fewer units in the last place may be rounding, even if no other score has moved."""


def find_swap(one: np.ndarray, other: np.ndarray, tolerance: float = ROUNDING) -> tuple[int, int] | None:
    """Two candidates that the rows put in opposite orders, although one row tells them clearly apart.

    The first of the two is ahead in `one`, and the second in `other`.
    """
    changed = one != other
    if not changed.any():
        return None
    one, other = _finite(one), _finite(other)
    # A sum near zero has the rounding of its terms. The scores that moved show their size; masks do not move.
    usual_size = float(np.median(np.minimum(np.abs(one), np.abs(other))[changed]))
    if swap := _overtaking(one, other, tolerance, usual_size):
        return swap
    swap = _overtaking(other, one, tolerance, usual_size)
    return swap and (swap[1], swap[0])


def rank_of(scores: np.ndarray, poi: int) -> int:
    """The rank from 1, where equal scores go to the lower number."""
    return int((scores[:poi] >= scores[poi]).sum() + (scores[poi:] > scores[poi]).sum()) + 1


def ranks_within(scores: np.ndarray, poi: int, tolerance: float) -> tuple[int, int]:
    """The best and worst rank that a candidate could get if near-equal scores fell otherwise."""
    scores = _finite(scores)
    own = scores[poi]
    nearest = np.sort(np.abs(scores - own))[len(scores) // 10]
    slack = tolerance * max(abs(own), nearest)
    return int((scores > own + slack).sum()) + 1, int((scores >= own - slack).sum())


def singles_out(one: np.ndarray, other: np.ndarray, poi: int) -> bool:
    """Whether this candidate's score moved far more than any other. Rounding does not pick a candidate."""
    is_single = all((row == row.astype(np.float32)).all() for row in map(_finite, (one, other)))
    one, other = _finite(one), _finite(other)
    moves = np.abs(one - other)
    own = moves[poi]
    moves[poi] = 0
    if is_single and not moves.any():
        return bool(own > 0) and not _is_last_digit(own, one[poi], np.float32)
    return bool(own > 100 * moves.max()) and not _is_last_digit(own, one[poi], np.float64)


def _is_last_digit(move: float, score: float, kind: type[np.floating]) -> bool:
    return bool(move <= _LAST_DIGITS * np.finfo(kind).eps * abs(score))


def _overtaking(clear: np.ndarray, other: np.ndarray, tolerance: float, usual_size: float) -> tuple[int, int] | None:
    """A candidate that is well ahead of another in `clear`, and behind it in `other`."""
    order = np.argsort(-other, kind="stable")
    scores = clear[order]
    slack = tolerance * np.maximum(np.abs(scores), usual_size) / 2
    lead = (scores - slack) - np.minimum.accumulate(scores + slack)
    later = int(lead.argmax())
    if lead[later] <= 0:
        return None
    passed = int(np.argmax((scores + slack)[:later] < scores[later] - slack[later]))
    return int(order[later]), int(order[passed])


def _finite(scores: np.ndarray) -> np.ndarray:
    largest = float(np.finfo(np.float32).max)
    return scores.astype(np.float64).clip(-largest, largest)
