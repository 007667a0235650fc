"""Clock readings, as UTC instants and local offsets."""

import numpy as np

from bench.data.ingest.cells import Cells
from bench.data.ingest.columns import plain_name
from bench.data.ingest.dates import DAY, UNIX_TIME, Clocks, read_clocks
from bench.data.ingest.offsets import told_offsets
from bench.data.ingest.zones import instants_in, offsets_in, rows_by_zone
from bench.data.reading import Reading
from bench.data.source import Source

_LULL_HOURS, _MIN_ROWS_FOR_LULL = 5, 200
_DAYTIME = range(7, 20)


def read_times(
    cells: Cells, lat: np.ndarray, lon: np.ndarray, source: Source, reading: Reading
) -> tuple[np.ndarray, np.ndarray]:
    """Unix seconds and the offset of local time.

    Local time comes from `--timezone`; or else from the row's own non-zero offset, a column of offsets or of local
    times, or the coordinates, in that order.
    """
    clocks = read_clocks(cells, source.dates, may_be_unix=source.times_are is not None)
    reading.date_order = clocks.order
    wall, offset = clocks.wall, clocks.offset.astype(np.int64)
    if not len(wall) or (source.timezone is None and _are_whole_days(wall)):
        reading.times = f"{clocks.spelling}, as whole days"  # A zone would only move some of them to the day before.
        return wall - offset, offset
    stated = source.times_are or (cells.known.times_are if cells.known else None)
    is_utc = _are_utc(cells, clocks, stated)
    has_offset = offset != 0
    told = None if source.timezone else told_offsets(cells, clocks, is_utc, lat, lon)
    if told is not None:
        is_told = ~has_offset & ~np.isnan(told)
        offset[is_told] = told[is_told]
        has_offset |= is_told
    time = np.where(is_utc, wall, wall - offset)

    if source.timezone or not has_offset.all():
        zones = {source.timezone: np.arange(len(wall))} if source.timezone else rows_by_zone(lat, lon)
        for zone, rows in zones.items():
            local = rows[~is_utc[rows] & ~has_offset[rows]]
            time[local] = instants_in(zone, wall[local])
            offset[local] = wall[local] - time[local]
            instants = (
                rows[is_utc[rows] | has_offset[rows]] if source.timezone else rows[is_utc[rows] & ~has_offset[rows]]
            )
            offset[instants] = offsets_in(zone, time[instants])

    lull = _daytime_lull(time + offset)
    origin = f"the time zone {source.timezone}" if source.timezone else "their own offsets, else the coordinates"
    reading.times = f"{clocks.spelling}, with local time from {origin}"
    if (~is_utc & (clocks.offset == 0)).mean() > 0.5:
        reading.times = f"{clocks.spelling}{'' if clocks.has_zone.all() else ' with no zone'}, taken as local time"
        if stated is None and not clocks.has_zone.all():
            doubt = f" But the day's lull then falls around {lull}:00, so they may be UTC. If so, give --times-are utc."
            reading.remarks.append(f"The times have no zone, and are taken as local.{doubt if lull else ''}")
            return time, offset
    elif source.timezone is None and np.isnan(lat).all() and not has_offset.any():
        reading.times = f"{clocks.spelling}, with UTC for local time"
        reading.remarks.append("Nothing tells the local time, so hours are UTC's. --timezone gives the zone.")
    if lull:
        other, option = ("local time", "local") if is_utc.mean() > 0.5 else ("UTC", "utc")
        reading.remarks.append(
            f"The day's lull falls around {lull}:00 local time, as if people slept by day, so the clock may be off. "
            f"If the digits are {other}, give --times-are {option}; for another zone, give --timezone."
        )
    return time, offset


def _are_utc(cells: Cells, clocks: Clocks, stated: str | None) -> np.ndarray:
    """For each row, whether its digits are UTC's, and not those of the local clock.

    What is stated holds for the rows that have no zone; or for all rows, if every one has a zone.
    """
    name = plain_name(cells.names.get("time") or cells.names["date"])
    is_utc = clocks.has_zone & (clocks.offset == 0)
    if stated:
        is_stated = ~clocks.has_zone if (~clocks.has_zone & cells.is_sound).any() else np.ones(len(is_utc), bool)
        return np.where(is_stated, stated == "utc", is_utc)
    if "local" in name and clocks.spelling != UNIX_TIME:
        return np.zeros(len(is_utc), bool)  # Some exports write +00:00 after every time, also a local one.
    if "utc" in name or "local_time" in cells:
        return is_utc | ~clocks.has_zone
    return is_utc


def by_hour(local_time: np.ndarray) -> np.ndarray:
    return np.bincount(local_time % DAY // 3600, minlength=24)


def _are_whole_days(wall: np.ndarray) -> bool:
    """Whether all have one time of day. If all are one moment, as in a file of one row, only midnight tells so."""
    given = wall[wall != 0] if wall.any() else wall
    return not np.ptp(given % DAY) and bool(np.ptp(given) or given[0] % DAY == 0)


def _daytime_lull(local_time: np.ndarray) -> int | None:
    """The hour in the middle of the day's quietest five, if that lies in the daytime."""
    counts = by_hour(local_time)
    around = sum(np.roll(counts, shift - _LULL_HOURS // 2) for shift in range(_LULL_HOURS))
    lull = int(np.argmin(around))
    return lull if len(local_time) >= _MIN_ROWS_FOR_LULL and lull in _DAYTIME else None
