"""Time zones: the one at a position, and its clock."""

import numpy as np
import pandas as pd
import tzfpy


def offsets_in(zone: str, time: np.ndarray) -> np.ndarray:
    return _seconds(pd.to_datetime(time, unit="s", utc=True).tz_convert(zone).tz_localize(None)) - time


def instants_in(zone: str, wall: np.ndarray) -> np.ndarray:
    """The hour that autumn repeats is read as its first pass."""
    placed = pd.to_datetime(wall, unit="s").tz_localize(
        zone, ambiguous=np.ones(len(wall), bool), nonexistent=pd.Timedelta(hours=1)
    )
    return _seconds(placed.tz_convert(None))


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
