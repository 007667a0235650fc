"""What is asked of a recommender, checked."""

import datetime
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bench.errors import InputError

_KM = {"km": 1, "m": 0.001, "mi": 1.609344}


@dataclass(frozen=True)
class Wishes:
    top: int = 10
    at: Sequence[float] | None = None
    """Latitude and longitude."""
    time: str | datetime.datetime | None = None
    within: str | float | None = None
    """In km, unless a unit is written."""
    categories: Sequence[str] = ()
    new_only: bool = False

    def __post_init__(self) -> None:
        if self.top < 1:
            raise InputError(f"--top must be at least 1, not {self.top}.")
        if self.at is not None and not (len(self.at) == 2 and abs(self.at[0]) <= 90 and abs(self.at[1]) <= 180):
            raise InputError("--at takes LAT,LON in degrees, as in 40.73,-73.99.")
        self.radius_km(), self.clock(np.zeros(1, int))

    def radius_km(self) -> float | None:
        if self.within is None:
            return None
        found = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?(km|m|mi)", str(self.within).strip().lower())
        if isinstance(self.within, str) and not found:
            raise InputError(f"--within takes a distance with its unit, as in 2km, 500m or 1mi, not '{self.within}'.")
        return float(found[1]) * _KM[found[2]] if found else float(self.within)

    def clock(self, offset: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """Unix and local time, for users whose clocks were last this far ahead of UTC."""
        moment = self.time
        if moment is None:
            return None
        if isinstance(moment, str):
            try:
                now = datetime.datetime.now(datetime.UTC)
                moment = now if moment.lower() == "now" else datetime.datetime.fromisoformat(moment.strip())
            except ValueError as error:
                raise InputError(f"--time takes 'now' or a time like '2024-03-31 18:05', not '{moment}'.") from error
        wall = np.full(len(offset), int(moment.replace(tzinfo=datetime.UTC).timestamp()))
        if (written := moment.utcoffset()) is None:
            return wall - offset, wall
        return (wall - int(written.total_seconds()), wall) if written else (wall, wall + offset)
