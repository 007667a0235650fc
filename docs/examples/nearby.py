"""Places that the user has been to often, and that are near where they are now."""

import numpy as np

from bench.kit import Checkins, Context, Model, Queries, Settings
from bench.kit.geo import distance_km


class NearbySettings(Settings):
    reach_km: float = 2.0


class Nearby(Model):
    settings: NearbySettings
    tasks = ("next",)
    needs_coordinates = True

    def fit(self, train: Checkins, context: Context) -> None:
        self.prior = train.popularity / train.popularity.max()

    def score(self, queries: Queries) -> np.ndarray:
        log, places = queries.log, queries.log.catalogue
        here = queries.last[:, None]
        km = distance_km(log.lat[here], log.lon[here], places.lat, places.lon)
        visits = queries.sum_by_poi(queries.history())
        return (visits + self.prior) / (1 + np.nan_to_num(km) / self.settings.reach_km)
