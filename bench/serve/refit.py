"""Holding a new export against the check-ins of the model that it is to replace."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bench.data.log import Log, period_of
from bench.errors import InputError
from bench.kit.checkins import DAY_SECONDS
from bench.serve.history import History
from bench.serve.places import UNKNOWN_PLACE

_MOST_LOST = 0.25
_MOST_DAYS_BEHIND = 7
_LEAST_SHARED = 0.1


def continues(earlier: History, log: Log) -> bool:
    """Whether the export is from the same service: some of its users are at places where they were before."""
    user = pd.Index(earlier.user_ids).get_indexer(log.user_ids)[log.user]
    poi = earlier.places.index.get_indexer(pd.Index(log.poi_ids, dtype=object))[log.poi]
    span = len(earlier.places)
    pairs = earlier.rows["user"].astype(np.int64) * span + earlier.rows["poi"]
    shared = (user >= 0) & (poi >= 0) & np.isin(user * span + poi, pairs)
    return bool(shared.sum() >= _LEAST_SHARED * min(len(log), len(earlier)))


def check_nothing_lost(earlier: History, later: History, forgotten: Sequence[str]) -> None:
    """Refuse an export that lacks much of what the saved model has. A window of time that moves on is no loss."""
    is_kept = ~np.isin(earlier.user_ids, forgotten)[earlier.rows["user"]]
    rows = {name: values[is_kept] for name, values in earlier.rows.items()}
    visited = later.places.index[np.unique(later.rows["poi"])]
    lost = {
        "users": rows["user"][~np.isin(earlier.user_ids, later.user_ids)[rows["user"]]],
        "places": rows["poi"][~earlier.places.index.isin([*visited, UNKNOWN_PLACE])[rows["poi"]]],
    }
    count = len(rows["time"])
    causes = []
    if len(later) < (1 - _MOST_LOST) * count:
        causes.append(f"it has {len(later):,} check-ins, and the saved model has {count:,}")
    for kind, checkins in lost.items():
        if len(checkins) > _MOST_LOST * count:
            causes.append(f"{len(np.unique(checkins)):,} of the saved model's {kind} are not in it")
    end, earlier_end = later.rows["time"][-1:], rows["time"][-1:]
    if end < earlier_end - _MOST_DAYS_BEHIND * DAY_SECONDS:
        causes.append(f"it ends on {period_of(end)[0]}, and the saved model's check-ins on {period_of(earlier_end)[0]}")
    if earlier.min_rating is not None and np.isnan(later.rows["rating"]).all() and not rows["is_learned"].all():
        causes.append("it has no ratings, so bad reviews would be learned as likings")
    if causes:
        raise InputError(
            f"The export has lost much of the data: {causes[0]}. The saved model is unchanged. A refit needs the whole "
            "log, not only its new rows. If the loss is meant, give --force."
        )
