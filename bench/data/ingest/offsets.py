"""The offset of local time, where a table tells it in a column of its own."""

import zoneinfo

import numpy as np
import pandas as pd

from bench.data.ingest.cells import Cells
from bench.data.ingest.columns import plain_name
from bench.data.ingest.dates import Clocks, read_clocks
from bench.data.ingest.zones import instants_in, offsets_in, rows_by_zone
from bench.errors import InputError

_QUARTER_HOUR, _MAX_OFFSET_SECONDS = 900, 14 * 3600
_MAX_OFFSETS = 1000
_SAMPLE = 200
# +02:00, -0500 or UTC+2, but not a signed number such as -240 or -3600.
_CLOCK = (
    r"(?i)^(?=utc|gmt|.*:|[-+](?:0\d|1[0-4])(?:00|30|45)$)(?:utc|gmt)?\s*"
    r"(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?$"
)


def told_offsets(
    cells: Cells, clocks: Clocks, is_utc: np.ndarray, lat: np.ndarray, lon: np.ndarray
) -> np.ndarray | None:
    """Each row's offset in seconds, or NaN, from a column of offsets or zones, or from a local copy of its time."""
    told = _offsets_of_column(cells, clocks.wall, is_utc) if "offset" in cells else None
    if told is None:
        cells.leave_unused("offset")
        return _offsets_of_local_copy(cells, clocks) if "local_time" in cells else None
    cells.leave_unused("local_time")
    # JavaScript counts the other way round, which the coordinates give away.
    sample = np.flatnonzero(~np.isnan(lat) & (np.nan_to_num(told) != 0))
    sample = sample[:: len(sample) // _SAMPLE + 1]
    zones = rows_by_zone(lat[sample], lon[sample]) if len(sample) else {}
    opposite = sum(
        (offsets_in(zone, clocks.wall[sample[rows]]) == -told[sample[rows]]).sum() for zone, rows in zones.items()
    )
    if 2 * opposite > len(sample):
        cells.remarks.append(
            f"'{cells.names['offset']}' counts from local time to UTC, as the coordinates show, so its sign was turned."
        )
        return -told
    return told


def _offsets_of_column(cells: Cells, wall: np.ndarray, is_utc: np.ndarray) -> np.ndarray | None:
    """None if the column holds no offsets. They may be hours, minutes or seconds, +02:00, or the names of zones."""
    code, distinct = pd.factorize(cells.frame["offset"])
    if not 0 < len(distinct) <= _MAX_OFFSETS:
        return None
    text = pd.Series(list(distinct), dtype=object).str.replace("−", "-")
    rows_of_each = np.bincount(code[code >= 0])
    seconds = _written_offsets(
        text, rows_of_each, is_plain_name=plain_name(cells.names["offset"]) in ("zone", "offset")
    )
    told = np.append(seconds, np.nan)[code]
    zones = zoneinfo.available_timezones() if np.isnan(seconds).any() else set()
    for number in np.flatnonzero(text.isin(zones)):
        rows = code == number
        told[rows & is_utc] = offsets_in(text[number], wall[rows & is_utc])
        told[rows & ~is_utc] = wall[rows & ~is_utc] - instants_in(text[number], wall[rows & ~is_utc])
    return told if np.count_nonzero(~np.isnan(told)) > 0.9 * rows_of_each.sum() else None


def _written_offsets(text: pd.Series, rows_of_each: np.ndarray, is_plain_name: bool) -> np.ndarray:
    """In seconds, or NaN. A column that is only called `zone` or `offset` is not taken to hold hours."""
    clock = text.str.extract(_CLOCK).astype({"hours": float, "minutes": float})
    as_clock = np.where(clock["sign"] == "-", -60, 60) * (60 * clock["hours"] + clock["minutes"].fillna(0))
    number = pd.to_numeric(text, errors="coerce").where(as_clock.isna())
    readings = []
    for unit in (60, 1) if is_plain_name else (60, 1, 3600):
        seconds = (number * unit).fillna(as_clock).to_numpy(float)
        is_offset = (seconds % _QUARTER_HOUR == 0) & (np.abs(seconds) <= _MAX_OFFSET_SECONDS)
        readings.append(np.where(is_offset, seconds, np.nan))
    return max(readings, key=lambda seconds: rows_of_each @ ~np.isnan(seconds))


def _offsets_of_local_copy(cells: Cells, clocks: Clocks) -> np.ndarray:
    copy = Cells(cells.table, cells.frame[["local_time"]], cells.names)
    gap = read_clocks(copy, clocks.order, may_be_unix=True, role="local_time").wall - (clocks.wall - clocks.offset)
    is_offset = copy.is_sound & (gap % _QUARTER_HOUR == 0) & (np.abs(gap) <= _MAX_OFFSET_SECONDS)
    if is_offset.mean() <= 0.5:
        one, other = cells.names["time"], cells.names["local_time"]
        raise InputError(
            f"{cells.table}: the columns '{one}' and '{other}' could both be the time. Choose with --column time=NAME."
        )
    return np.where(is_offset, gap, np.nan)
