"""The check-ins that a saved model answers from, with the user's own ids for their numbers."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bench.data.log import Log
from bench.kit import Catalogue, Checkins
from bench.protocol.split import Numbering

_ROW_COLUMNS = ("user", "poi", "category", "time", "local_time", "lat", "lon")
_PLACE_COLUMNS = ("lat", "lon", "category")


@dataclass(frozen=True, eq=False)
class History:
    log: Checkins
    user_ids: list[str]
    poi_ids: list[str]
    poi_names: list[str]
    category_ids: list[str]

    @classmethod
    def of(cls, source: Log, log: Checkins, numbering: Numbering) -> "History":
        return cls(
            log,
            [source.user_ids[user] for user in numbering.users],
            [source.poi_ids[poi] for poi in numbering.pois],
            [source.poi_names[poi] if source.poi_names else "" for poi in numbering.pois],
            [source.category_ids[category] for category in numbering.categories],
        )

    @classmethod
    def unpack(cls, fields: dict[str, Any], arrays: dict[str, np.ndarray]) -> "History":
        lat, lon, category = (arrays[f"poi_{name}"] for name in _PLACE_COLUMNS)
        log = Checkins(
            **{name: arrays[name] for name in (*_ROW_COLUMNS, "friends")},
            catalogue=Catalogue(lat, lon, category, tuple(fields["category_names"])),
            n_users=len(fields["user_ids"]),
            openers_are_targets=True,
        )
        return cls(log, fields["user_ids"], fields["poi_ids"], fields["poi_names"], fields["category_ids"])

    def pack(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        log = self.log
        fields = {name: getattr(self, name) for name in ("user_ids", "poi_ids", "poi_names", "category_ids")}
        arrays = {name: getattr(log, name) for name in (*_ROW_COLUMNS, "friends")}
        arrays |= {f"poi_{name}": getattr(log.catalogue, name) for name in _PLACE_COLUMNS}
        return fields | {"category_names": log.catalogue.category_names}, arrays

    @cached_property
    def user_numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.user_ids)}

    @cached_property
    def poi_numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.poi_ids)}

    def extended(self, more: Log) -> "History":
        """With further check-ins, less those that it has. The catalogue stays as it is, and new users come last."""
        log, user_ids = self.log, list(dict.fromkeys([*self.user_ids, *more.user_ids]))
        categories = dict(zip(self.category_ids, range(log.n_categories), strict=True))
        poi = np.array([self.poi_numbers.get(name, log.n_pois) for name in more.poi_ids])[more.poi]
        category = np.array([*(categories.get(name, -1) for name in more.category_ids), -1])[more.category]
        added = {"user": pd.Index(user_ids).get_indexer(more.user_ids)[more.user], "poi": poi, "time": more.time}
        added |= {"lat": more.lat, "lon": more.lon, "local_time": more.time + more.offset}
        added["category"] = np.where(category < 0, np.append(log.catalogue.category, log.n_categories)[poi], category)
        rows = pd.DataFrame({name: np.concatenate([getattr(log, name), added[name]]) for name in _ROW_COLUMNS})
        rows = rows[~rows.duplicated(["user", "poi", "time"]) | (rows.index < len(log))]
        rows = rows.sort_values("time", kind="stable")
        return replace(self, log=replace(log, **{name: rows[name].to_numpy() for name in rows}), user_ids=user_ids)
