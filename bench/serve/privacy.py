"""Places that may be someone's home. They are held back: only those who have been there are given them."""

import re
from collections.abc import Sequence
from enum import IntEnum

import numpy as np
import pandas as pd

from bench.errors import unknown_name

MIN_VISITORS = 5
_LARGEST_HOUSEHOLD = 5
_RESIDENT_CHECKINS = 5
_PRIVATE = re.compile(
    r"(my |private |family )?(home|house|residence|flat|apartment|condo|condominium|duplex|dorm|dormitory)s?"
    r"|.*(\(private\)|\bprivate (home|house|residence)|\bresidential\b|\bresidence hall|\bhousing\b).*"
    r"|private|apartment (building|complex|or condo)|home \(.*\)|(frat|fraternity|sorority) house"
    r"|home private|my place|student dorms?|assisted living"
    r"|craftsman|modern|victorian"  # Gowalla's kinds of house.
)


class Held(IntEnum):
    """Why a place is held back. A higher cause overrides a lower one. Saved models store these numbers."""

    NOT = 0
    FEW_VISITORS = 1
    """It has too few, or one or two of them make most of its check-ins. This ends when more people come."""
    HOUSEHOLD = 2
    """A few regulars make nearly all its check-ins. This lasts through refits, since guests come and go."""
    CATEGORY = 3


def held_by_visits(user: np.ndarray, poi: np.ndarray, n_places: int) -> np.ndarray:
    """What the check-ins alone say of each place.

    It is mostly one household's if, for some k, all but its k busiest visitors make under 1/2^k of its check-ins.
    """
    span = int(user.max()) + 1
    pairs, checkins = np.unique(poi.astype(np.int64) * span + user, return_counts=True)
    order = np.lexsort((-checkins, pairs // span))
    place = pairs[order] // span
    checkins = checkins[order]
    first = np.searchsorted(place, place)
    k = np.arange(len(place)) - first + 1
    running = np.cumsum(checkins)
    total = np.bincount(poi, minlength=n_places)[place]
    by_others = total - (running - running[first] + checkins[first])
    dominate = (k <= _LARGEST_HOUSEHOLD) & (by_others < total * 0.5**k)

    held = np.where(np.bincount(place, minlength=n_places) < MIN_VISITORS, Held.FEW_VISITORS, Held.NOT)
    held[place[dominate & (k <= 2)]] = Held.FEW_VISITORS
    held[place[dominate & (checkins >= _RESIDENT_CHECKINS)]] = Held.HOUSEHOLD
    return held.astype(np.int8)


def are_private(categories: Sequence[str] | pd.Series, also: Sequence[str]) -> np.ndarray:
    """Whether each category names a dwelling, or is among those that the owner has called private."""
    chosen = category_words("|".join(also))
    codes, distinct = pd.factorize(np.asarray(categories, object))
    is_private = [
        any(word in chosen or _PRIVATE.fullmatch(word.replace("_", " ")) for word in category_words(joined))
        for joined in distinct
    ]
    return np.array([*is_private, False])[codes]


def check_categories(wanted: Sequence[str], names: Sequence[str]) -> None:
    known = category_words("|".join(names))
    if unknown := category_words("|".join(wanted)) - known:
        raise unknown_name("category", min(unknown), known)


def category_words(joined: str) -> set[str]:
    return {name.strip().casefold() for name in joined.split("|")} - {""}
