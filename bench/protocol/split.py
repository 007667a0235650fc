"""A dataset, cut by a protocol and numbered from its training rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from bench.data.datasets import Dataset
from bench.data.hashing import hash_ids
from bench.data.log import UNDATED
from bench.data.vocabulary import Vocabulary
from bench.errors import InputError
from bench.kit.checkins import Catalogue, Checkins, most_frequent
from bench.kit.geo import central_positions
from bench.protocol import pipelines
from bench.protocol.options import Protocol
from bench.protocol.pipelines import PART_NAMES, TRAIN, Selection, Step


@dataclass(frozen=True, eq=False)
class Split:
    protocol: Protocol
    pipeline: str
    log: Checkins
    starts: tuple[int, ...]
    """The first row of training, validation and test, then the number of rows."""
    place: np.ndarray
    """A number for each row's POI that also tells apart those outside the catalogue."""
    steps: list[Step]
    user_ids: list[str]
    poi_ids: list[str]
    """The data's own id of each user and each catalogue POI, for messages."""

    @cached_property
    def is_return(self) -> np.ndarray:
        """Whether each row's user had been to its place before."""
        return pd.Index(self.log.user * (int(self.place.max()) + 1) + self.place).duplicated()

    def rows(self, part: int) -> np.ndarray:
        return np.arange(self.starts[part], self.starts[part + 1])

    def through(self, part: int) -> Checkins:
        """The log up to the end of a part."""
        return self.log.head(self.starts[part + 1])


class Numbering(NamedTuple):
    """For each number that a model sees, the dataset's own."""

    users: np.ndarray
    pois: np.ndarray
    categories: np.ndarray
    rows: np.ndarray


def select_rows(dataset: Dataset, protocol: Protocol, task: str) -> tuple[str, Selection]:
    """The pipeline that applies, in words, and what it keeps."""
    if protocol.is_strict:
        return "80/10/10 by time", pipelines.by_time(dataset.log, 8, 9)
    if task != "next":
        return "70/10/20 by time", pipelines.by_time(dataset.log, 7, 8)
    if dataset.pipeline == "GETNext":
        return "GETNext's pipeline", pipelines.pipeline_g(dataset.log)
    return "STHGCN's pipeline", pipelines.pipeline_s(dataset.log)


def make_split(dataset: Dataset, protocol: Protocol, task: str) -> Split:
    pipeline, selection = select_rows(dataset, protocol, task)
    sizes = np.bincount(selection.part, minlength=len(PART_NAMES))
    if not sizes.all():
        raise InputError(
            f"'{dataset.name}' is too small to split: the {PART_NAMES[sizes.argmin()]} part of its "
            f"{len(selection.rows):,} check-ins would be empty. It needs more check-ins, at more distinct times."
        )
    starts = (0, *np.cumsum(sizes).tolist())
    log, numbering = _number(dataset, selection.rows, sizes[TRAIN], protocol)
    user_ids = [dataset.log.user_ids[user] for user in numbering.users.tolist()]
    poi_ids = [dataset.log.poi_ids[poi] for poi in numbering.pois.tolist()]
    names = [dataset.log.poi_names[poi] if dataset.log.poi_names else "" for poi in numbering.pois.tolist()]
    log = replace(log, vocabulary=Vocabulary(user_ids, poi_ids, names))
    return Split(protocol, pipeline, log, starts, selection.poi, selection.steps, user_ids, poi_ids)


def remark_on_friends(dataset: Dataset, protocol: Protocol) -> str:
    """What to tell the user if undated friendships are left out."""
    undated = np.count_nonzero(dataset.log.friend_time == UNDATED)
    if not undated or dataset.keeps_friends or not protocol.is_strict:
        return ""
    return (
        f"The strict protocol leaves out {undated:,} friendships that have no date, since they may stem from visits "
        "in the test period. If you know that they are older, give --friends-before DATE."
    )


def whole_log(dataset: Dataset, protocol: Protocol) -> tuple[Checkins, Numbering]:
    """Every row as training data, less repeats."""
    rows = pipelines.without_repeats(dataset.log).rows
    return _number(dataset, rows, len(rows), protocol)


def _number(dataset: Dataset, rows: np.ndarray, n_train: int, protocol: Protocol) -> tuple[Checkins, Numbering]:
    """No later row changes a number given here, so none can change a fitted model."""
    log, training = dataset.log, rows[:n_train]
    is_kept = np.zeros(len(log), bool)
    is_kept[rows] = True
    # The negatives of `ctr` are drawn from these numbers, so they do not follow the event order of equal times.
    users = pd.unique(log.user[log.fixed_order[is_kept[log.fixed_order]]])
    n_users = len(pd.unique(log.user[training]))
    user_number = _positions(users, len(log.user_ids))

    listed = np.flatnonzero(np.bincount(log.poi[training]) >= protocol.min_poi_checkins)
    if len(listed) < 2:
        raise InputError(
            f"'{dataset.name}' is too small to split: fewer than two POIs have {protocol.min_poi_checkins} "
            "training check-ins, so there is nothing to rank. Lower --min-poi-checkins, or use more data."
        )
    listed = listed[np.argsort(hash_ids(log.poi_ids[poi] for poi in listed))]
    poi = _positions(listed, len(log.poi_ids))[log.poi[rows]]

    categories = np.setdiff1d(log.category[training], [-1])
    # The spare last entry is where -1, for no category, points.
    category = _positions(categories, len(log.category_ids) + 1)[log.category[rows]]
    names = tuple(log.category_names[number] for number in categories)

    friends = user_number[log.friends]
    if protocol.is_strict and not dataset.keeps_friends and n_train < len(rows):
        # A friendship may stem from a visit that is to be predicted.
        friends = friends[log.friend_time < log.time[rows[n_train]]]
    lat, lon = log.lat[rows], log.lon[rows]
    described = np.flatnonzero(poi[:n_train] < len(listed))
    checkins = Checkins(
        user=user_number[log.user[rows]],
        poi=poi,
        category=category,
        time=log.time[rows],
        local_time=log.time[rows] + log.offset[rows],
        lat=lat,
        lon=lon,
        catalogue=_describe(poi[described], lat[described], lon[described], category[described], names),
        n_users=n_users,
        friends=friends[(friends < n_users).all(axis=1)],
        openers_are_targets=protocol.is_strict,
    )
    return checkins, Numbering(users, listed, categories, rows)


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
