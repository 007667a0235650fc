"""From an export to the history that a model is fitted on: what is left out, and which places are held back."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bench.data.datasets import Dataset
from bench.data.log import Log, period_of
from bench.errors import InputError
from bench.kit.checkins import DAY_SECONDS
from bench.protocol.numbering import whole_log
from bench.protocol.registry import find_protocol
from bench.serve.history import CHECKIN_COLUMNS, History
from bench.serve.places import merged, place_table, places_of
from bench.serve.privacy import Held, held_by_visits
from bench.serve.ratings import is_liking, ratings_of
from bench.serve.saved import Recipe

_ANOTHER_CITY_DEGREES = 1
_MOST_SCATTERED = 0.1


def without_future(log: Log, known_end: int = 0) -> Log | None:
    """The check-ins, less those that are dated in the future. One of them would make all others seem old."""
    now = time.time()
    usual_end = known_end or np.quantile(log.time, 0.95, method="lower")
    # If the log as a whole is ahead of this machine's clock, it is the clock that is in doubt.
    limit = now + 2 * DAY_SECONDS if usual_end <= now else usual_end + 365 * DAY_SECONDS
    is_future = log.time > limit
    if not is_future.any():
        return log
    logging.getLogger("poimark").warning(
        "Left out the check-ins that are dated in the future: %d, of which the first is by user %r on %s.",
        is_future.sum(),
        log.user_ids[log.user[is_future][0]],
        period_of(log.time[is_future])[0],
    )
    return None if is_future.all() else log.only(~is_future)


def check_positions(log: Log) -> None:
    """Refuse an export in which many ids each stand for places in several cities, and point out a few."""
    placed = pd.DataFrame({"lat": log.lat, "east": np.abs(log.lon)}).groupby(log.poi)
    spread = (placed.max() - placed.min())[placed["lat"].count() > 1]
    scattered = spread.index[spread.sum(axis="columns") > _ANOTHER_CITY_DEGREES]
    if not len(scattered):
        return
    cause = (
        f"{len(scattered):,} of the place ids, such as {log.poi_ids[scattered[0]]!r}, have check-ins in several cities."
    )
    if len(scattered) > max(_MOST_SCATTERED * len(spread), 1):
        raise InputError(f"{cause} Give each place an id of its own, or fit one city with --bbox.")
    logging.getLogger("poimark").warning("%s Each is taken to lie in one of them.", cause)


def likings_of(dataset: Dataset, min_rating: float | None) -> tuple[Dataset, Log | None]:
    """The check-ins that a model may learn from, and the others."""
    log = dataset.log
    is_liked = is_liking(log.user, log.poi, ratings_of(log), min_rating)
    if is_liked.all():
        return dataset, None
    if not is_liked.any():
        raise InputError(f"Every rating is below {min_rating:g}, so there is nothing to learn. Lower --min-rating.")
    return replace(dataset, log=log.only(is_liked)), log.only(~is_liked)


def history_of(liked: Dataset, disliked: Log | None, recipe: Recipe, tables: Sequence[pd.DataFrame]) -> History:
    """`tables` tell more of places, with any that have no check-ins. An earlier table wins, after the check-ins."""
    log = liked.log
    checkins, numbering = whole_log(liked, find_protocol().with_options(min_poi_checkins=recipe.min_poi_checkins))
    visited = places_of(log, recipe.private)
    outside = np.setdiff1d(np.arange(len(visited)), numbering.pois)
    order = np.concatenate([numbering.pois, outside])
    rows = {name: getattr(checkins, name) for name in CHECKIN_COLUMNS}
    rows["poi"] = np.argsort(order)[log.poi[numbering.rows]]
    rows |= {"rating": ratings_of(log)[numbering.rows], "is_learned": np.ones(len(checkins), bool)}
    history = History(
        rows=rows,
        user_ids=[log.user_ids[user] for user in numbering.users],
        places=visited.iloc[order],
        catalogue=checkins.catalogue,
        category_ids=[log.category_ids[category] for category in numbering.categories],
        n_training_users=checkins.n_users,
        friends=checkins.friends,
        min_rating=recipe.min_rating,
    )
    if disliked is not None:
        history = history.extended(disliked, recipe.private, is_learned=False)
    places = merged(history.places, *tables) if tables else history.places
    lasting = places["held"].where(places["held"] >= Held.HOUSEHOLD, Held.NOT).to_numpy()
    held = np.maximum(lasting, held_by_visits(history.rows["user"], history.rows["poi"], len(places)))
    return replace(history, places=places.assign(held=held.astype(np.int8)))


def remembered_places(places: pd.DataFrame, private: Sequence[str]) -> pd.DataFrame:
    """An earlier fit's places, of which those with a category that is now called private are held back too."""
    return places.assign(held=np.maximum(places["held"], place_table(places, private)["held"].to_numpy()))
