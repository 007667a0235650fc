"""A seeded, simulated city, for trying things without a download.

Each resident has a home, a workplace, tastes and a few friends. They go to work on weekdays, and out at
the hours that suit each kind of place. An outing returns to a place in proportion to earlier visits, or
explores: a friend's haunt, or a new place that is near, well liked and to their taste.
"""

import numpy as np
import pandas as pd

from bench.data.log import Log, build_log

# Name, and the local hour around which such places are visited.
_OUTINGS = [
    ("Coffee Shop", 8),
    ("Bakery", 9),
    ("Park", 11),
    ("Deli", 12),
    ("Noodle House", 13),
    ("Museum", 14),
    ("Bookstore", 16),
    ("Gym", 18),
    ("Grocery Store", 18),
    ("Pizza Place", 19),
    ("Movie Theater", 20),
    ("Bar", 22),
]
_CATEGORIES = np.array([name for name, _ in _OUTINGS] + ["Office", "Home (private)"])
_OFFICE = len(_OUTINGS)
_HOME = len(_OUTINGS) + 1
_FIRST_MIDNIGHT = 1_704_067_200  # Monday 1 January 2024.
_OFFSET_SECONDS = -5 * 3600
_DISTRICTS, _FRIENDS = 8, 3


def simulate_city(users: int = 240, venues: int = 720, days: int = 63, seed: int = 0) -> Log:
    city = _City(users, venues, np.random.default_rng(seed))
    visits = [visit for day in range(days) for visit in city.live(day)]
    user, poi, local_time = (np.concatenate(column) for column in zip(*visits, strict=True))
    rows = pd.DataFrame(
        {
            "user": np.char.add("u", user.astype(str)),
            "poi": np.char.add("p", poi.astype(str)),
            "time": local_time - _OFFSET_SECONDS,
            "offset": _OFFSET_SECONDS,
            "lat": np.round(40.0 + city.position_km[poi, 1] / 111.2, 6),
            "lon": np.round(-75.0 + city.position_km[poi, 0] / 85.2, 6),
            "category": _CATEGORIES[city.category[poi]],
        }
    )
    friends = {"user": np.repeat(np.arange(users), _FRIENDS), "friend": city.friends.ravel()}
    return build_log(rows, pd.DataFrame({end: np.char.add("u", who.astype(str)) for end, who in friends.items()}))


class _City:
    """Places are numbered venues first, then offices, then one home for each resident."""

    def __init__(self, users: int, venues: int, rng: np.random.Generator) -> None:
        self.rng, self.venues = rng, venues
        offices = max(users // 6, 1)
        self.category = np.concatenate([np.arange(venues) % _OFFICE, [_OFFICE] * offices, [_HOME] * users])
        centres = rng.uniform(-7, 7, (_DISTRICTS, 2))
        district = rng.integers(_DISTRICTS, size=len(self.category))
        self.position_km = centres[district] + rng.normal(0, 0.7, (len(district), 2))
        self.appeal = rng.lognormal(0, 0.9, venues)
        self.office = venues + rng.integers(offices, size=users)
        self.home = venues + offices + np.arange(users)
        self.taste = rng.dirichlet(np.full(_OFFICE, 0.6), users)
        self.keenness = rng.beta(2, 4, users)
        by_district = np.argsort(district[self.home], kind="stable")
        neighbours = np.argsort(by_district)[:, None] + rng.integers(1, 12, (users, _FRIENDS))
        self.friends = by_district[neighbours % users]
        self.visits = np.zeros((users, venues), np.float32)
        self.location = self.home.copy()

    def live(self, day: int) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """One day's check-ins, in groups of (user, POI, local time)."""
        self.location = self.home.copy()
        plan = [(hour, kind) for kind, (_, hour) in enumerate(_OUTINGS)] + [(23, _HOME)]
        if day % 7 < 5:
            plan.append((9, _OFFICE))
        routine = {_OFFICE: self.office, _HOME: self.home}
        checkins = []
        for hour, kind in sorted(plan):
            urge = 0.5 if kind in routine else 3.0 * self.taste[:, kind]
            who = np.flatnonzero(self.rng.random(len(self.home)) < self.keenness * urge)
            where = routine[kind][who] if kind in routine else self._go_out(who, kind)
            self.location[who] = where
            seconds = hour * 3600 + self.rng.integers(-1800, 1800, len(who))
            checkins.append((who, where, _FIRST_MIDNIGHT + day * 86_400 + seconds))
        return checkins

    def _go_out(self, who: np.ndarray, kind: int) -> np.ndarray:
        options = np.arange(kind, self.venues, _OFFICE)
        known = self.visits[who[:, None], options]
        known_to_friends = (self.visits[self.friends[who][..., None], options] > 0).sum(axis=1)
        distance_km = np.linalg.norm(self.position_km[self.location[who], None] - self.position_km[options], axis=2)
        nearness = (1 + distance_km) ** -3
        novelty = self.appeal[options] * nearness * (1 + 2 * known_to_friends) * (known == 0) + 1e-9
        explores = self.rng.random(len(who)) < 0.8 / np.sqrt(1 + known.sum(axis=1))
        weight = np.where((explores | ~known.any(axis=1))[:, None], novelty, known * np.sqrt(nearness))
        cumulative = weight.cumsum(axis=1)
        where = options[(cumulative < self.rng.random((len(who), 1)) * cumulative[:, -1:]).sum(axis=1)]
        self.visits[who, where] += 1
        return where
