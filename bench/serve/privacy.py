"""Places that may be someone's home. They are recommended only to those who have been there."""

import re
from collections.abc import Sequence

import numpy as np

from bench.data.log import Log
from bench.errors import unknown_name

_PRIVATE = re.compile(
    r"(my |private |family )?(home|house|residence|flat|apartment|condo|condominium|duplex|dorm|dormitory)s?"
    r"|.*(\(private\)|\bprivate (home|house|residence)|\bresidential\b|\bresidence hall|\bhousing\b).*"
    r"|private|apartment (building|complex|or condo)|home \(.*\)|(frat|fraternity|sorority) house"
    r"|craftsman|modern|victorian"  # Gowalla's kinds of house.
)


def private_pois(log: Log, also: Sequence[str]) -> np.ndarray:
    """For each of the log's POIs, whether it has one visitor, or any check-in with a private category."""
    names = [category_words(joined) for joined in log.category_names]
    chosen = category_words("|".join(also))
    private = np.array([*(any(word in chosen or _PRIVATE.fullmatch(word) for word in each) for each in names), False])
    someone = np.zeros(len(log.poi_ids), log.user.dtype)
    someone[log.poi] = log.user
    has_others = np.bincount(log.poi, log.user != someone[log.poi]) > 0
    return ~has_others | (np.bincount(log.poi, private[log.category]) > 0)


def check_categories(wanted: Sequence[str], names: Sequence[str]) -> None:
    known = category_words("|".join(names))
    for name in category_words("|".join(wanted)) - known:
        raise unknown_name("category", name, known)


def category_words(joined: str) -> set[str]:
    return {name.strip().casefold() for name in joined.split("|")} - {""}
