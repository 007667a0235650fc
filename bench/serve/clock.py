"""The time of a request, on the clock of the place where the user is."""

import numpy as np

from bench.data.ingest.times import instants_in, offsets_in, rows_by_zone
from bench.kit.checkins import DAY_SECONDS
from bench.serve.history import History


def clock_times(
    history: History, timezone: str | None, moments: np.ndarray, at: np.ndarray, last: np.ndarray
) -> np.ndarray:
    """(users, 2) Unix time and local time, or NaN.

    `moments` are those of `read_moments`, `at` the positions that were given, and `last` each user's last row or -1.
    The clock is that of `timezone`, else of `at`, else the offset that is written, else that of the last check-in.
    """
    rows, (wall, written) = history.rows, moments.T
    is_timed, is_instant = ~np.isnan(wall), ~np.isnan(written)
    if not is_timed.any():
        return np.full((len(wall), 2), np.nan)
    is_placed = ~np.isnan(at[:, 0])
    lat, lon = np.where(is_placed, at.T, [rows["lat"][last], rows["lon"][last]])
    # `Z` and `now` name an instant, and say nothing of the user's clock.
    keeps_offset = is_instant & (written != 0) & ~is_placed & (timezone is None)
    offset = np.where(keeps_offset, written, rows["local_time"][last] - rows["time"][last])
    zoned = np.flatnonzero(is_timed & ~keeps_offset & (~np.isnan(lat) | (timezone is not None)))
    zones = {timezone: np.arange(len(zoned))} if timezone else rows_by_zone(lat[zoned], lon[zoned])
    for zone, members in zones.items():
        instants = zoned[members][is_instant[zoned[members]]]
        local = zoned[members][~is_instant[zoned[members]]]
        offset[instants] = offsets_in(zone, (wall - written)[instants].astype(np.int64))
        offset[local] = wall[local] - instants_in(zone, wall[local].astype(np.int64))

    time = wall - np.where(is_instant, written, offset)
    if history.has_hours:
        return np.column_stack([time, time + offset])
    # A log of bare dates has one time of day, and no model of it knows another.
    local_time = (time + offset) // DAY_SECONDS * DAY_SECONDS + rows["local_time"][-1] % DAY_SECONDS
    return np.column_stack([local_time - (rows["local_time"][-1] - rows["time"][-1]), local_time])
