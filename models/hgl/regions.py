"""The region level: stay points, and the edges between them (Algorithm 1 and section 3.1.2)."""

from bench.kit import Checkins
from bench.kit.geo import distance_km
from bench.kit.runs import Neighbourhoods, Runs

from .settings import HglSettings


def find_regions(log: Checkins, settings: HglSettings) -> Runs:
    """A check-in joins the open region if it is within both limits of the user's previous one."""
    step_km = distance_km(log.lat, log.lon, log.lat[log.previous], log.lon[log.previous])
    return Runs(log, settings.region_minutes * 60, step_km <= settings.region_km)


def link_regions(regions: Runs, settings: HglSettings) -> Neighbourhoods:
    return Neighbourhoods(regions, settings.own_regions, settings.similar_regions, settings.min_jaccard)
