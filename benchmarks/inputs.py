"""Seeded inputs of the sizes that the benchmarks need. No model was tuned on any of them."""

from functools import cache

import numpy as np
import pandas as pd

from bench.data.datasets import Dataset, load_dataset
from bench.data.demo import simulate_city
from bench.data.log import build_log

_TOWNS, _CATEGORIES, _FRIENDS = 60, 300, 8


@cache
def nyc():
    return load_dataset("nyc")


@cache
def reviews(users=45_545, pois=13_524, pairs=1_000_000):
    """The size of the S²DCRec paper's Yelp, with 800,000 training pairs. Most visits are in the user's own town."""
    rng, draws = np.random.default_rng(0), 2 * pairs
    activity = rng.lognormal(0, 0.7, users) + 0.5
    user = rng.choice(users, draws, p=activity / activity.sum())
    town = np.where(rng.random(draws) < 0.8, user, rng.integers(users, size=draws)) % _TOWNS
    poi = np.minimum((rng.random(draws) ** 2 * pois).astype(int) // _TOWNS * _TOWNS + town, pois - 1)
    user, poi = np.divmod(pd.unique(user * pois + poi)[:pairs], pois)
    position = rng.uniform(-1, 1, (_TOWNS, 2))[np.arange(pois) % _TOWNS] + rng.normal(0, 0.02, (pois, 2)) + [40, -75]
    rows = {
        "user": user.astype(str),
        "poi": poi.astype(str),
        "time": rng.integers(1_500_000_000, 1_600_000_000, pairs),
        "lat": position[poi, 0],
        "lon": position[poi, 1],
        "category": rng.integers(_CATEGORIES, size=pois).astype(str)[poi],
    }
    one = np.repeat(np.arange(users), _FRIENDS)
    other = (one + _TOWNS * rng.integers(1, 100, len(one))) % users
    friends = pd.DataFrame({"user": one.astype(str), "friend": other.astype(str)})
    return Dataset("reviews", "simulated", build_log(pd.DataFrame(rows), friends))


@cache
def city(boroughs, users=1083):
    """The simulated city, as boroughs side by side. Each has about New York's users, check-ins and catalogue."""
    rows = []
    for number in range(boroughs):
        log = _borough(number, users)
        ids = {name: np.char.add(f"{number}-", getattr(log, name).astype(str)) for name in ("user", "poi")}
        places = {"lat": log.lat, "lon": log.lon + 0.2 * number, "category": np.array(log.category_names)[log.category]}
        rows.append(pd.DataFrame(ids | places | {"time": log.time, "offset": log.offset}))
    return Dataset(f"city-{boroughs}-{users}", "simulated", build_log(pd.concat(rows, ignore_index=True)))


@cache
def _borough(seed, users):
    return simulate_city(users, venues=7000, days=168, seed=seed)


@cache
def town():
    return Dataset("town", "simulated", simulate_city(users=60, venues=120, days=40))


def write_checkins(path, millions, users=200_000, pois=500_000):
    """A CSV in no order, with text ids and ISO times. It is written a million rows at a time."""
    rng, count = np.random.default_rng(0), 1_000_000
    places = pd.DataFrame(
        {
            "poi": [f"{each:024x}" for each in rng.integers(2**62, size=pois)],
            "lat": rng.uniform(40, 41, pois).round(6),
            "lon": rng.uniform(-75, -74, pois).round(6),
            "category": np.char.add("Category ", rng.integers(_CATEGORIES, size=pois).astype(str)),
        }
    )
    for part in range(millions):
        rows = places.iloc[rng.integers(pois, size=count)].assign(
            user=np.char.add("user-", rng.integers(users, size=count).astype(str)),
            time=rng.integers(1_500_000_000, 1_600_000_000, count).astype("datetime64[s]").astype(str),
        )
        rows.to_csv(path, mode="a", header=not part, index=False)


def write_world(path, checkins=6_400_000, users=107_000, pois=1_280_000, towns=2000):
    """A Parquet file of Gowalla's size. As there, a few users and places have most rows, and many rows are returns."""
    rng = np.random.default_rng(0)
    activity = rng.lognormal(0, 1.2, users).clip(max=70)
    user = rng.choice(users, checkins, p=activity / activity.sum())
    town = np.where(rng.random(checkins) < 0.85, user, rng.integers(users, size=checkins)) % towns
    share = np.where(
        rng.random(checkins) < 0.3, (user * 7919 + rng.integers(8, size=checkins)) % 613 / 613, rng.random(checkins)
    )
    poi = (share**2 * (pois // towns)).astype(int) * towns + town
    position = rng.uniform([30, -120], [48, -75], (towns, 2))[town] + (poi // towns * 0.618 % 0.1)[:, None]
    rows = {"user": user, "poi": poi, "time": rng.integers(1_235_000_000, 1_288_000_000, checkins)}
    pd.DataFrame(rows | {"lat": position[:, 0], "lon": position[:, 1]}).to_parquet(path)
