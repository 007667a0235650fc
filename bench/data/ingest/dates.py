"""Written dates and times, as clock readings. Each distinct date, clock and zone is parsed once."""

import datetime
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from bench.data.ingest.cells import Cells, in_ascii_digits, matches
from bench.data.source import DATE_ORDERS
from bench.errors import InputError

DAY = 86_400
UNIX_TIME = "Unix time"
_UNIX = r"(\d{9,10}|\d{12,13}|\d{15,16}|\d{18,19})([.,]\d+)?"
_COMPACT = (
    r"(?P<year>199\d|20[0-4]\d)(?P<month>0[1-9]|1[0-2])(?P<day>0[1-9]|[12]\d|3[01])[Tt _-]?(?P<hour>[01]\d|2[0-3])"
    r"(?:(?P<minute>[0-5]\d)(?:(?P<second>[0-5]\d)(?:\d{3}|[.,]\d+)?)?)?(?:\.0)?(?P<zone>Z|[-+]\d\d:?\d\d)?"
)
_SAMPLE, _ENOUGH_TO_TELL = 2000, 8
_SERIAL, _SERIAL_OF_1970 = r"(3[6-9]|4\d|5[0-4])\d{3}([.,]\d+)?", 25_569  # The years 1998 to 2050.
_HEAD = r"(?s)^(?P<before>[^:]*?)(?P<hour>\d\d?)$"
_TAIL = r"(?s)^(?P<minute>\d\d)(?::(?P<second>\d\d))?(?:[.,]\d+)?(?P<after>.*)$"
_AFTER = re.compile(
    r"\s*(?:(?P<half>[ap])\.?m\b\.?)?\s*(?P<utc>z\b|utc|gmt)?\s*"
    r"(?:(?P<sign>[-+])(?P<hours>[01]?\d):?(?P<minutes>[0-5]\d)?)?(?:,?\s*(?P<date>(?<=\s)\d.*))?",
    re.I,
)
_Numbered = tuple[np.ndarray, list[str]]
_EPOCH = datetime.date(1970, 1, 1)
_YEARS = range(1900, 2200)


@dataclass(frozen=True, eq=False)
class Clocks:
    wall: np.ndarray
    """Seconds, as the clock read."""
    offset: np.ndarray
    """The one that was written with it, or 0."""
    has_zone: np.ndarray
    spelling: str
    order: str | None = None


def read_clocks(cells: Cells, order: str | None, may_be_unix: bool = False, role: str = "") -> Clocks:
    """From the column `time`, the column `date`, or the two together; or from that of another role.

    `may_be_unix` says that digits which fit both Unix time and a date are Unix time.
    """
    role = role or _join_date(cells)
    text = _with_separators(in_ascii_digits(cells.text(role)), order, may_be_unix, cells, role)
    unix = matches(text, _UNIX)
    if len(text) and unix.mean() > 0.5:
        cells.reject(~unix, role, "is not Unix time, as the other rows are")
        seconds = _unix_seconds(np.where(unix, cells.numbers(role), 1e9))
        return Clocks(seconds, np.zeros_like(seconds), np.ones(len(text), bool), UNIX_TIME)
    if len(text) and (serial := matches(text, _SERIAL)).mean() > 0.9:
        cells.reject(~serial, role, "is not a spreadsheet's day number, as the other rows are")
        seconds = np.round((np.where(serial, cells.numbers(role), 0) - _SERIAL_OF_1970) * DAY).astype(np.int64)
        return Clocks(seconds, np.zeros_like(seconds), np.zeros(len(text), bool), "spreadsheet day numbers")
    (before, befores), seconds, (after, afters) = _split(text)
    tails = [_AFTER.fullmatch(each) for each in afters]
    pair, pairs = pd.factorize(before.astype(np.int64) * len(afters) + after)
    dates = [
        f"{befores[at].rstrip('Tt_')} {(tails[tail] or {'date': '?'})['date'] or ''}".strip(" ,")
        for at, tail in (divmod(each, len(afters)) for each in pairs.tolist())
    ]
    days, order = _days(dates, pair, order, cells, role)
    half, offset, has_zone = np.array([_zone(tail) for tail in tails], np.int32).reshape(-1, 3).T
    if half.any():
        twelve = np.where(seconds < 13 * 3600, seconds % (DAY // 2) + (half[after] - 1) * DAY // 2, seconds)
        seconds = np.where(half[after] > 0, twelve, seconds)
    is_bare = np.array([not date for date in dates], bool)[pair]
    cells.reject(is_bare, role, "has no date. Add a date column, or name it with --column date=NAME")
    wall = days[pair] * DAY + seconds
    cells.reject(np.isnan(wall), role, "is neither Unix time nor a date like 2024-03-31 18:05:00")
    spelling = f"{order} dates" if order else "dates"
    return Clocks(np.nan_to_num(wall).astype(np.int64), offset[after], has_zone[after] > 0, spelling, order)


def _with_separators(text: pd.Series, order: str | None, may_be_unix: bool, cells: Cells, role: str) -> pd.Series:
    """Times that are written as digits alone, such as 202403311805, in ISO's form. Others stay as they are."""
    sample = text.iloc[:: len(text) // _SAMPLE + 1].dropna()
    if not len(sample) or (matches(sample, _COMPACT).mean() <= 0.5 and not matches(sample, _UNIX).all()):
        return text
    if matches(sample, _COMPACT).mean() <= 0.5:
        fits_short_years = matches("20" + sample, _COMPACT).all()
        if not (fits_short_years and order == "year-first"):
            if not may_be_unix:
                _check_unix(sample, fits_short_years, cells, role)
            return text
        text = "20" + text
    parts = pc.extract_regex(pa.array(text, pa.large_string()), f"^{_COMPACT}$")
    year, month, day, hour, minute, second, zone = (pc.struct_field(parts, at) for at in range(parts.type.num_fields))
    minute, second = (pc.utf8_lpad(each, 2, "0") for each in (minute, second))
    pieces = [year, "-", month, "-", day, " ", hour, ":", minute, ":", second, zone, ""]
    joined = pc.binary_join_element_wise(
        *(pa.scalar(each, year.type) if isinstance(each, str) else each for each in pieces)
    )
    return pd.Series(pd.arrays.ArrowStringArray(joined), text.index).fillna(text)


def _check_unix(sample: pd.Series, fits_short_years: bool, cells: Cells, role: str) -> None:
    """Digits are not taken for Unix time if they spell dates too, or if that would put them where no check-in is."""
    seconds = _unix_seconds(sample.str.replace(",", ".").astype(float).to_numpy())
    year = 1970 + int(np.median(seconds) // (365.25 * DAY))
    is_seconds = sample.str.len().max() < 12
    is_likely = year <= datetime.date.today().year + 1 and (is_seconds or year >= 1990)
    if is_likely and not (fits_short_years and sample.nunique() >= _ENOUGH_TO_TELL):
        return
    remedy = "Write them like 2024-03-31 18:05:00"
    if fits_short_years:
        remedy = "If they are YYMMDDhhmm, with or without seconds, give --dates year-first"
    raise InputError(
        f"{cells.table}, line {sample.index[0]}: {role} '{sample.iloc[0]}' may be a date without separators, since as "
        f"Unix time these rows would lie around {year}. {remedy}. If they are Unix time, give --times-are utc."
    )


def _unix_seconds(number: np.ndarray) -> np.ndarray:
    """From seconds, or from thousandths, millionths or billionths of them."""
    return (number // 1000 ** np.searchsorted([1e11, 1e14, 1e17], number, "right")).astype(np.int64)


def _join_date(cells: Cells) -> str:
    """The role that now holds the whole time."""
    if "time" not in cells:
        return "date"
    if "date" in cells:
        # A spreadsheet puts a day of its own before a bare time, and midnight after a bare date.
        clock = cells.frame["time"].str.replace(r"^1899-12-3[01][T ]", "", regex=True)
        if len(clock) and matches(clock, r"\d{1,6}").mean() > 0.9:
            clock = _with_colons(clock, cells)
        if matches(clock, r"\d\d?:\d\d[^/]{0,20}").mean() > 0.5:
            date = cells.text("date").str.replace(r"[T ]0?0:00(:00(\.0+)?)?$", "", regex=True)
            cells.frame = cells.frame.assign(time=date + " " + clock)
        else:
            cells.leave_unused("date")
    return "time"


def _with_colons(clock: pd.Series, cells: Cells) -> pd.Series:
    """Times of day as hours, hhmm or hhmmss. A spreadsheet drops their leading zeros, so the longest tells which."""
    if matches(cells.frame["time"], _SERIAL).all() and not matches(clock, r"\d?\d[0-5]\d[0-5]\d").all():
        return clock  # They are day numbers, and hold the date themselves.
    digits = 2 * ((int(clock.str.len().max()) + 1) // 2)
    padded = clock.str.pad(digits, fillchar="0").str.pad(6, side="right", fillchar="0")
    return padded.str[:2] + ":" + padded.str[2:4] + ":" + padded.str[4:]


def _split(text: pd.Series) -> tuple[_Numbered, np.ndarray, _Numbered]:
    """What stands before the time of day, that time in seconds or NaN, and what stands after it.

    Cut at their first colon, ten million times have only thousands of distinct halves to match.
    """
    text = text.fillna("")
    if not (has_clock := text.str.contains(":", regex=False)).all():
        text = text.where(has_clock, text + " 0:00")
    halves = pc.split_pattern(pa.array(text), ":", max_splits=1)
    (head, heads), (tail, tails) = (_distinct(pc.list_element(halves, at)) for at in range(2))
    before, hour = _groups(heads, _HEAD)
    minute, second, after = _groups(tails, _TAIL)
    hour, minute, second = (
        pd.to_numeric(each.replace("", "0"), errors="coerce").to_numpy(float) for each in (hour, minute, second)
    )
    seconds = 3600 * hour[head] + np.where((minute < 60) & (second <= 60), 60 * minute + second, np.nan)[tail]
    (before, befores), (after, afters) = map(pd.factorize, (before, after))
    return (before[head], befores.tolist()), np.where(seconds <= DAY, seconds, np.nan), (after[tail], afters.tolist())


def _distinct(column: pa.Array) -> tuple[np.ndarray, pa.Array]:
    numbers, values = pd.factorize(pd.arrays.ArrowStringArray(column))
    return numbers.astype(np.int32), pa.array(values)


def _groups(texts: pa.Array, pattern: str) -> list[pd.Series]:
    """A question mark in each, where the pattern does not match."""
    found = pc.extract_regex(texts, pattern)
    return [pc.struct_field(found, at).fill_null("?").to_pandas() for at in range(found.type.num_fields)]


def _zone(tail: re.Match[str] | None) -> tuple[int, int, bool]:
    """1 for a.m. and 2 for p.m.; the offset; and whether a zone is written."""
    if tail is None:
        return 0, 0, False
    offset = (int(tail["hours"] or 0) * 60 + int(tail["minutes"] or 0)) * (-60 if tail["sign"] == "-" else 60)
    return " ap".index((tail["half"] or " ").lower()), offset, bool(tail["utc"] or tail["sign"])


def _days(
    dates: list[str], of_row: np.ndarray, order: str | None, cells: Cells, role: str
) -> tuple[np.ndarray, str | None]:
    """Each date in days since 1970, or NaN, under the one order that fits most rows; and that order, if it matters."""
    if len(dates) > 400 * len(_YEARS):
        raise InputError(f"{cells.table}: the column '{cells.names[role]}' holds no dates. Try --column time=NAME.")
    readings = np.array([_readings(date) for date in dates]).reshape(-1, len(DATE_ORDERS))
    if all(np.array_equal(readings[:, 0], other, equal_nan=True) for other in readings.T):
        return readings[:, 0], None
    if order is None:
        fits = np.bincount(of_row) @ ~np.isnan(readings)
        best, *rivals = np.flatnonzero(fits == fits.max())
        for rival in rivals:
            if (differs := np.abs(readings[:, best] - readings[:, rival]) > 0).any():
                line = cells.frame.index[differs[of_row].argmax()]
                one, other = DATE_ORDERS[best], DATE_ORDERS[rival]
                raise InputError(
                    f"{cells.table}, line {line}: {role} '{cells.frame.at[line, role]}' could be {one} or {other}, "
                    f"and no other row settles it. Give --dates {one} or --dates {other}."
                )
        order = DATE_ORDERS[best]
    return readings[:, DATE_ORDERS.index(order)], order


def _readings(date: str) -> list[float]:
    """Under each of `DATE_ORDERS`."""
    if found := re.fullmatch(r"(\d{4})[-/. ](\d\d?)[-/. ](\d\d?)\.?|(\d{4})(\d\d)(\d\d)", date, re.A):
        return [_day(*map(int, filter(None, found.groups())))] * 3
    if found := re.fullmatch(r"(?:[a-z]{3,9},? )?(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)", date, re.A | re.I):
        first, second, last = (int(found[at]) for at in (1, 3, 4))
        year = last if len(found[4]) == 4 else _full_year(last)
        may_lead = found[2] == "-" and len(found[1]) == len(found[4])
        leading = _day(_full_year(first), second, last) if may_lead else np.nan
        return [_day(year, second, first), _day(year, first, second), leading]
    return [_named_month(date) if re.search("[A-Za-z]{3}", date) else np.nan] * 3


def _full_year(digits: int) -> int:
    """Check-ins lie in the past, and none is from before 1990."""
    year = digits + (1900 if digits >= 90 else 2000)
    return year if year <= datetime.date.today().year + 1 else 0


def _named_month(date: str) -> float:
    try:
        # Whatever the text leaves out comes from the default, so two defaults must agree.
        one, other = (parser.parse(date, default=datetime.datetime(2000 + 4 * at, 1 + 2 * at, 1 + at)) for at in (0, 1))
    except ValueError, OverflowError:
        return np.nan
    return _day(one.year, one.month, one.day) if one == other and one.time() == datetime.time() else np.nan


def _day(year: int, month: int, day: int) -> float:
    try:
        return (datetime.date(year, month, day) - _EPOCH).days if year in _YEARS else np.nan
    except ValueError:
        return np.nan
