"""The audit's data. People keep to their own neighbourhood, return to favourites and slowly explore.

It also has the awkward cases: equal times of several users, long gaps, POIs outside the catalogue, and users who
first appear after training.
"""

import numpy as np
import pandas as pd

from bench.data.datasets import Dataset
from bench.data.log import build_log

_NEIGHBOURHOODS = 6
_VENUES = 20
_RESIDENTS = 12
_CHECKINS = 45
_NEWCOMERS = 2
_KINDS = np.array(["Cafe", "Park", "Gym", "Bar", "Museum", "Bakery|Cafe", "Library"])
_START, _DAYS = 1_700_006_400, 30


def planted_town(noisy_after: int | None = None) -> Dataset:
    """From the Unix time `noisy_after` on, people go to random places instead."""
    rng = np.random.default_rng(0)
    users = _NEIGHBOURHOODS * _RESIDENTS + _NEWCOMERS
    pois = _NEIGHBOURHOODS * _VENUES
    appeal = 1 / np.arange(2, _VENUES + 2)
    frames = []
    for user in range(users):
        found = rng.choice(_VENUES, _VENUES, replace=False, p=appeal / appeal.sum())
        known = 1 + np.cumsum(rng.random(_CHECKINS) < 0.22)
        venue = found[np.where(np.diff(known, prepend=0) > 0, known - 1, rng.integers(known)) % _VENUES]
        first_day = _DAYS - 2 if user >= users - _NEWCOMERS else 0
        day = rng.choice(rng.integers(first_day, _DAYS, _CHECKINS // 2), _CHECKINS)
        time = np.sort(_START + day * 86_400 + rng.integers(16, 44, _CHECKINS) * 1800)
        poi = user % _NEIGHBOURHOODS * _VENUES + venue
        poi = np.where(rng.random(_CHECKINS) < 0.04, rng.integers(pois, 2 * pois, _CHECKINS), poi)
        frames.append(pd.DataFrame({"user": user, "poi": poi, "time": time})[: 6 if first_day else None])
    rows = pd.concat(frames).drop_duplicates(["user", "time"])
    scatter = rng.normal(0, 0.004, (2 * pois, 2))
    poi = rows["poi"].to_numpy()
    if noisy_after is not None:
        poi = np.where(rows["time"] >= noisy_after, rng.integers(pois, size=len(rows)), poi)
    neighbourhood = poi // _VENUES % _NEIGHBOURHOODS
    rows = rows.reset_index(drop=True).assign(
        poi=poi,
        lat=48.0 + 0.05 * (neighbourhood % 3) + scatter[poi, 0],
        lon=11.0 + 0.08 * (neighbourhood // 3) + scatter[poi, 1],
        category=_KINDS[poi % len(_KINDS)],
    )
    friends = pd.DataFrame({"user": np.arange(users), "friend": np.arange(users) + _NEIGHBOURHOODS})
    log = build_log(rows.astype({"user": str, "poi": str}), friends.astype(str))
    return Dataset("town", "simulated", log, keeps_friends=True)
