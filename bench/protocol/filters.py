"""Filters that several protocols share."""

import numpy as np

from bench.errors import InputError
from bench.protocol.rows import Rows, group_sizes

REPEATS = "repeats of user, POI and time"


def is_repeat(rows: Rows) -> np.ndarray:
    """Whether each row has the user, POI and time of the one before. The log's order puts repeats side by side."""
    repeated = np.zeros(len(rows), bool)
    repeated[1:] = (np.diff(rows.user) == 0) & (np.diff(rows.poi) == 0) & (np.diff(rows.time) == 0)
    return repeated


def drop_repeats(rows: Rows) -> None:
    rows.drop(REPEATS, is_repeat(rows))


def keep_core(rows: Rows, least: int) -> None:
    """Drop users and POIs with too few check-ins, again and again, until all that are left have enough."""
    user, poi = rows.user, rows.poi
    kept = np.arange(len(rows))
    while len(kept):
        has_enough = (group_sizes(user[kept]) >= least) & (group_sizes(poi[kept]) >= least)
        if has_enough.all():
            break
        kept = kept[has_enough]
    if not len(kept):
        raise InputError(f"--core {least} leaves no check-in of '{rows.dataset.name}'. Give a lower number.")
    unwanted = np.ones(len(rows), bool)
    unwanted[kept] = False
    rows.drop(f"users and POIs outside the {least}-core", unwanted)
