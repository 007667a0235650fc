"""The region level: stay points, and the edges between them (Algorithm 1 and section 3.1.2)."""

from bench.kit import Checkins
from bench.kit.geo import distance_km
from bench.kit.memo import once_per_log
from bench.kit.sessions import Neighbourhoods, Sessions

from .settings import HglSettings


def find_regions(log: Checkins, settings: HglSettings) -> Sessions:
    """A check-in joins the open region if it is within both limits of the user's previous one."""
    return _stays(log, settings.region_minutes, settings.region_km)


@once_per_log
def _stays(log: Checkins, minutes: float, km: float) -> Sessions:
    step_km = distance_km(log.lat, log.lon, log.lat[log.previous], log.lon[log.previous])
    return Sessions(log, minutes * 60, step_km <= km)


def link_regions(regions: Sessions, settings: HglSettings) -> Neighbourhoods:
    return regions.neighbourhoods(settings.own_regions, settings.similar_regions, settings.min_jaccard)
