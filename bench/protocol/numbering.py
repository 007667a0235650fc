"""From a dataset's rows to the check-ins that a model sees, numbered from the training rows alone."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bench.data.datasets import Dataset
from bench.data.hashing import hash_ids
from bench.data.log import Log
from bench.data.vocabulary import Vocabulary
from bench.errors import InputError
from bench.kit.checkins import Catalogue, Checkins, most_frequent, previous_rows, trajectory_openers
from bench.kit.geo import central_positions
from bench.protocol.filters import drop_repeats
from bench.protocol.protocol import Protocol
from bench.protocol.rows import TRAIN, UNUSED, Rows
from bench.protocol.tasks import NEXT


class Numbering(NamedTuple):
    """For each number that a model sees, the dataset's own."""

    users: np.ndarray
    pois: np.ndarray
    categories: np.ndarray
    rows: np.ndarray


def whole_log(dataset: Dataset, protocol: Protocol) -> tuple[Checkins, Numbering]:
    """Every row as training data, less repeats."""
    rows = Rows(dataset, NEXT)
    drop_repeats(rows)
    return number_rows(dataset, rows.index, np.full(len(rows), TRAIN), protocol)


def number_rows(dataset: Dataset, rows: np.ndarray, part: np.ndarray, protocol: Protocol) -> tuple[Checkins, Numbering]:
    """No held-out row changes a number that a training row gets, so none can change a fitted model."""
    log = dataset.log
    is_training = part == TRAIN
    training = rows[is_training]

    users = _users_in_order(log, rows, part)
    n_users = len(pd.unique(log.user[training]))
    user_number = _positions(users, len(log.user_ids))

    pois = _catalogue_pois(dataset, training, protocol.min_poi_checkins)
    poi = _positions(pois, len(log.poi_ids))[log.poi[rows]]

    categories = np.setdiff1d(log.category[training], [-1])
    # The spare last entry is where -1, for no category, points.
    category = _positions(categories, len(log.category_ids) + 1)[log.category[rows]]
    category_names = tuple(log.category_names[number] for number in categories)

    friends = user_number[log.friends]
    if not (protocol.keeps_undated_friends or dataset.keeps_friends or is_training.all()):
        # A friendship may stem from a visit that is to be predicted.
        friends = friends[log.friend_time < log.time[rows[~is_training][0]]]

    lat, lon = log.lat[rows], log.lon[rows]
    described = np.flatnonzero(is_training & (poi < len(pois)))
    checkins = Checkins(
        user=user_number[log.user[rows]],
        poi=poi,
        category=category,
        time=log.time[rows],
        local_time=log.time[rows] + log.offset[rows],
        lat=lat,
        lon=lon,
        catalogue=_describe(poi[described], lat[described], lon[described], category[described], category_names),
        n_users=n_users,
        friends=friends[(friends < n_users).all(axis=1)],
        openers_are_targets=protocol.targets.first_of_trajectory,
        vocabulary=_vocabulary(log, users, pois),
        given_openers=_given_openers(log, rows, part) if protocol.uses_trajectory_ids else None,
    )
    return checkins, Numbering(users, pois, categories, rows)


def _users_in_order(log: Log, rows: np.ndarray, part: np.ndarray) -> np.ndarray:
    """Users by the part in which they first appear, and then by time."""
    part_of_row = np.full(len(log), UNUSED, np.int8)
    part_of_row[rows] = part
    # The negatives of `ctr` are drawn from these numbers, so they do not follow the event order of equal times.
    ordered = log.fixed_order[np.argsort(part_of_row[log.fixed_order], kind="stable")]
    return pd.unique(log.user[ordered[: len(rows)]])


def _catalogue_pois(dataset: Dataset, training: np.ndarray, least: int) -> np.ndarray:
    """The POIs with enough training check-ins, in the order of a hash of their ids."""
    log = dataset.log
    pois = np.flatnonzero(np.bincount(log.poi[training]) >= least)
    if len(pois) < 2:
        raise InputError(
            f"'{dataset.name}' is too small to split: fewer than two POIs have {least} "
            "training check-ins, so there is nothing to rank. Lower --min-poi-checkins, or use more data."
        )
    return pois[np.argsort(hash_ids(log.poi_ids[poi] for poi in pois))]


def _vocabulary(log: Log, users: np.ndarray, pois: np.ndarray) -> Vocabulary:
    names = log.poi_names or [""] * len(log.poi_ids)
    return Vocabulary(
        user_ids=tuple(log.user_ids[user] for user in users.tolist()),
        poi_ids=tuple(log.poi_ids[poi] for poi in pois.tolist()),
        poi_names=tuple(names[poi] for poi in pois.tolist()),
    )


def _given_openers(log: Log, rows: np.ndarray, part: np.ndarray) -> np.ndarray | None:
    """A trajectory begins where the user's id for it, or the part, changes. Among blank ids, a long gap ends one."""
    if log.trajectory is None:
        return None
    trajectory = log.trajectory[rows]
    previous = previous_rows(log.user[rows])
    has_changed = (previous < 0) | (trajectory != trajectory[previous]) | (part != part[previous])
    return has_changed | ((trajectory < 0) & trajectory_openers(previous, log.time[rows]))


def _positions(chosen: np.ndarray, total: int) -> np.ndarray:
    """For each of `total` numbers, its position in `chosen`; `len(chosen)` if it is not there."""
    positions = np.full(total, len(chosen))
    positions[chosen] = np.arange(len(chosen))
    return positions


def _describe(
    poi: np.ndarray, lat: np.ndarray, lon: np.ndarray, category: np.ndarray, names: tuple[str, ...]
) -> Catalogue:
    n_pois = int(poi.max()) + 1
    known = category < len(names)
    usual = most_frequent(poi[known], category[known], n_pois, missing=len(names))
    central_lat, central_lon = central_positions(poi, lat, lon, n_pois)
    return Catalogue(central_lat, central_lon, usual, names)
