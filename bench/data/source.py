"""What to read, and the choices that settle how."""

import datetime
import zoneinfo
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from bench.data.ingest.columns import ROLES
from bench.errors import InputError, unknown_name

type TableLike = str | Path | pd.DataFrame
DATE_ORDERS = ("day-first", "month-first", "year-first")


@dataclass(frozen=True, eq=False)
class Source:
    dataset: TableLike | None = None
    """A built-in name, a path or a DataFrame. `nyc` by default."""
    data_dir: str | Path | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    """The column for each role that its name does not tell. An empty name means that there is none."""
    pois: TableLike | None = None
    timezone: str | None = None
    times_are: str | None = None
    """`local` or `utc`, for what the digits of the times are."""
    dates: str | None = None
    city: str | None = None
    bbox: Sequence[float] | None = None
    """South, west, north, east."""
    friends_before: str | None = None
    """A day, such as 2024-03-31, before which all friendships are known to have been made."""
    header: Sequence[str] = ()
    """The names of the columns, for check-ins without a header. `-` skips one."""
    encoding: str | None = None
    skip_broken: bool = False
    """Whether to leave out broken rows however many there are."""
    known_places: pd.DataFrame | None = None
    """What a saved model knows of places: `lat`, `lon`, `category` and `name` by id. It fills what the data omits."""

    def __post_init__(self) -> None:
        if unknown := sorted(self.columns.keys() - set(ROLES)):
            raise unknown_name("column role", unknown[0], ROLES)
        if self.times_are not in (None, "local", "utc"):
            raise unknown_name("value of --times-are", str(self.times_are), ("local", "utc"))
        if self.dates not in (None, *DATE_ORDERS):
            raise unknown_name("value of --dates", str(self.dates), DATE_ORDERS)
        if self.timezone is not None:
            zones = {name.lower(): name for name in zoneinfo.available_timezones()}
            if self.timezone.lower() not in zones:
                raise InputError(f"Unknown time zone '{self.timezone}'. Give a name like America/New_York or UTC.")
            object.__setattr__(self, "timezone", zones[self.timezone.lower()])
        if self.friends_before is not None:
            try:
                day = datetime.date.fromisoformat(str(self.friends_before).strip())
            except ValueError as error:
                raise InputError(
                    f"--friends-before takes a day like 2024-03-31, not '{self.friends_before}'."
                ) from error
            object.__setattr__(self, "friends_before", day.isoformat())
        names = self.header.split(",") if isinstance(self.header, str) else self.header or ()
        object.__setattr__(self, "header", [name.strip() for name in names])
        if self.encoding is not None:
            try:
                b"a".decode(self.encoding, "ignore")
            except LookupError as error:
                raise InputError(f"Unknown encoding '{self.encoding}'. Give a name like gbk or cp1250.") from error
        match self.bbox:
            case None:
                pass
            case [south, west, north, east] if -90 <= south < north <= 90 and max(abs(west), abs(east)) <= 180:
                pass
            case _:
                raise InputError("--bbox takes SOUTH,WEST,NORTH,EAST in degrees, as in 40.5,-74.3,40.9,-73.7.")

    def options(self) -> list[str]:
        """As they are typed. A DataFrame is left out."""
        words = []
        for name, value in vars(self).items():
            if name == "columns":
                words += [f"--column={role}={column}" for role, column in value.items()]
            elif name == "bbox" and value:
                words.append(f"--bbox={','.join(map(str, value))}")
            elif name == "header" and value:
                words.append(f"--header={','.join(value)}")
            elif name == "skip_broken" and value:
                words.append("--skip-broken")
            elif isinstance(value, str | Path):
                words += [f"--{name.replace('_', '-')}", str(value)]
        return words

    @property
    def conventions(self) -> dict[str, Any]:
        """The choices that were made, and that hold for a later export of the same kind."""
        chosen = {
            name: getattr(self, name)
            for name in ("timezone", "times_are", "dates", "city", "header", "encoding", "skip_broken")
        }
        chosen |= {"columns": dict(self.columns), "bbox": list(self.bbox or ())}
        return {name: value for name, value in chosen.items() if value}
