"""A column of times, as UTC instants and local offsets."""

import numpy as np
import pandas as pd
import tzfpy

from bench.data.cells import Cells, matches

_DAY = 86_400
_ISO = (
    r"(?i)^(?P<wall>\d{4}[-/]\d\d?[-/]\d\d?(?:[T ]\d\d?:\d\d(?::\d\d(?:\.\d+)?)?)?)"
    r" ?(?P<zone>Z|UTC|(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?$"
)


def read_times(cells: Cells, lat: np.ndarray, lon: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Unix seconds and the offset of local time, from Unix seconds, Unix milliseconds or ISO 8601.

    Local time comes from the row's own non-zero offset, else from the coordinates. A time with no zone is
    local already.
    """
    wall, own_offset, has_zone = _parse(cells)
    time, offset = wall - own_offset, own_offset.copy()
    if len(np.unique(wall % _DAY)) <= 1:
        return time, offset  # Whole days: a time zone would only move some of them to the day before.
    for zone, rows in _rows_by_zone(lat, lon).items():
        instants = rows[has_zone[rows] & (own_offset[rows] == 0)]
        local = pd.to_datetime(time[instants], unit="s", utc=True).tz_convert(zone).tz_localize(None)
        offset[instants] = _seconds(local) - time[instants]

        clocks = rows[~has_zone[rows]]
        placed = pd.to_datetime(wall[clocks], unit="s").tz_localize(
            zone, ambiguous=np.ones(len(clocks), bool), nonexistent=pd.Timedelta(hours=1)
        )
        time[clocks] = _seconds(placed.tz_convert(None))
        offset[clocks] = wall[clocks] - time[clocks]
    return time, offset


def _parse(cells: Cells) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The clock reading in seconds, the offset written with it, and whether a zone was written at all."""
    text = cells.text("time")
    unix = matches(text, r"(\d{9,10}|\d{12,13})([.,]\d+)?")
    if unix.mean() > 0.5:
        cells.refuse(~unix, "time", "is not Unix time, as the other rows are")
        number = cells.numbers("time").to_numpy()
        seconds = np.where(number >= 1e11, number // 1000, number).astype(np.int64)
        return seconds, np.zeros_like(seconds), np.ones(len(text), bool)
    parts = text.str.extract(_ISO)
    wall = pd.to_datetime(parts["wall"].str.upper(), format="ISO8601", errors="coerce")
    cells.refuse(wall.isna(), "time", "is neither Unix time nor a date like 2024-03-31 18:05:00")
    hours, minutes = (parts[unit].fillna("0").astype(int).to_numpy() for unit in ("hours", "minutes"))
    sign = np.where(matches(parts["sign"], "-"), -1, 1)
    return (
        _seconds(pd.DatetimeIndex(wall)),
        sign * (hours * 3600 + minutes * 60),
        matches(parts["zone"], ".+").to_numpy(),
    )


def _seconds(times: pd.DatetimeIndex) -> np.ndarray:
    return times.to_numpy().astype("datetime64[s]").astype(np.int64)


def _rows_by_zone(lat: np.ndarray, lon: np.ndarray) -> dict[str, np.ndarray]:
    """A row without a position is taken to be in the commonest zone."""
    place, places = pd.factorize(lon + 1j * lat)
    zones = pd.Series(np.array([*(tzfpy.get_tz(point.real, point.imag) or None for point in places), None])[place])
    return zones.groupby(zones.fillna(next(iter(zones.mode()), "UTC"))).indices
