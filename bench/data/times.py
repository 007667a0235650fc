"""Clock readings, as UTC instants and local offsets."""

import numpy as np
import pandas as pd
import tzfpy

from bench.data.cells import Cells
from bench.data.columns import plain_name
from bench.data.dates import DAY, read_clocks
from bench.data.reading import Reading
from bench.data.source import Source

_LULL_HOURS, _MIN_ROWS_FOR_LULL = 5, 200
_DAYTIME = range(7, 20)


def read_times(
    cells: Cells, lat: np.ndarray, lon: np.ndarray, source: Source, reading: Reading
) -> tuple[np.ndarray, np.ndarray]:
    """Unix seconds and the offset of local time.

    Local time comes from `--timezone`, else the row's own non-zero offset, else the coordinates. A time with no
    zone is local already, unless the user or the column's name says that it is UTC.
    """
    clocks = read_clocks(cells, source.dates)
    named_utc = "utc" in plain_name(cells.names.get("time") or cells.names["date"])
    is_instant = clocks.has_zone | (source.times_are == "utc" or (source.times_are is None and named_utc))
    wall, reading.date_order = clocks.wall, clocks.order
    time = wall - clocks.offset
    offset = clocks.offset.astype(np.int64)
    if not len(wall) or (source.timezone is None and _are_whole_days(wall)):
        reading.times = f"{clocks.spelling}, as whole days"  # A zone would only move some of them to the day before.
        return time, offset
    zones = {source.timezone: np.arange(len(wall))} if source.timezone else rows_by_zone(lat, lon)
    for zone, rows in zones.items():
        instants = rows[is_instant[rows] & ((offset[rows] == 0) | bool(source.timezone))]
        offset[instants] = offsets_in(zone, time[instants])
        local = rows[~is_instant[rows]]
        time[local] = instants_in(zone, wall[local])
        offset[local] = wall[local] - time[local]
    origin = f"the time zone {source.timezone}" if source.timezone else "their own offsets, else the coordinates"
    reading.times = f"{clocks.spelling}, with local time from {origin}"
    if is_instant.mean() < 0.5:
        reading.times = f"{clocks.spelling} with no zone, taken as local time"
        if source.times_are is None:
            reading.remarks.append(f"The times have no zone, and are taken as local.{_lull_remark(wall)}")
    elif source.timezone is None and np.isnan(lat).all() and not offset.any():
        reading.times = f"{clocks.spelling}, with UTC for local time"
        reading.remarks.append("Nothing tells the local time, so hours are UTC's. --timezone gives the zone.")
    return time, offset


def offsets_in(zone: str, time: np.ndarray) -> np.ndarray:
    return _seconds(pd.to_datetime(time, unit="s", utc=True).tz_convert(zone).tz_localize(None)) - time


def instants_in(zone: str, wall: np.ndarray) -> np.ndarray:
    """The hour that autumn repeats is read as its first pass."""
    placed = pd.to_datetime(wall, unit="s").tz_localize(
        zone, ambiguous=np.ones(len(wall), bool), nonexistent=pd.Timedelta(hours=1)
    )
    return _seconds(placed.tz_convert(None))


def by_hour(local_time: np.ndarray) -> np.ndarray:
    return np.bincount(local_time % DAY // 3600, minlength=24)


def _are_whole_days(wall: np.ndarray) -> bool:
    """Whether all have one time of day. If all are one moment, as in a file of one row, only midnight tells so."""
    given = wall[wall != 0] if wall.any() else wall
    return not np.ptp(given % DAY) and bool(np.ptp(given) or given[0] % DAY == 0)


def _lull_remark(wall: np.ndarray) -> str:
    counts = by_hour(wall)
    around = sum(np.roll(counts, shift - _LULL_HOURS // 2) for shift in range(_LULL_HOURS))
    lull = int(np.argmin(around))
    if len(wall) < _MIN_ROWS_FOR_LULL or lull not in _DAYTIME:
        return ""
    return f" But the day's lull then falls around {lull}:00, so they may be UTC. If so, give --times-are utc."


def _seconds(times: pd.DatetimeIndex) -> np.ndarray:
    return times.to_numpy().astype("datetime64[s]").astype(np.int64)


def rows_by_zone(lat: np.ndarray, lon: np.ndarray) -> dict[str, np.ndarray]:
    """A row without a position is taken to be in the commonest zone."""
    place, places = pd.factorize(np.round(lon, 3) + 1j * np.round(lat, 3))
    names = [tzfpy.get_tz(point.real, point.imag) or None for point in places.tolist()]
    numbers, zones = pd.factorize(np.array([*names, None], object), sort=True)
    zone = numbers[place]
    zone[zone < 0] = np.bincount(zone[zone >= 0], minlength=1).argmax()
    return {name: np.flatnonzero(zone == number) for number, name in enumerate(zones.tolist() or ["UTC"])}
