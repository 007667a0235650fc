"""The check-ins that a saved model answers from, with the user's own ids for their numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bench.data.log import Log, build_log
from bench.data.vocabulary import Vocabulary
from bench.kit import Catalogue, Checkins
from bench.kit.checkins import DAY_SECONDS
from bench.serve.places import UNKNOWN_PLACE, merged, places_of
from bench.serve.privacy import Held
from bench.serve.ratings import is_disliked, is_liking, ratings_of

CHECKIN_COLUMNS = ("user", "poi", "category", "time", "local_time", "lat", "lon")


@dataclass(frozen=True, eq=False)
class History:
    rows: dict[str, np.ndarray]
    """`CHECKIN_COLUMNS`, `rating` and `is_learned`, in event order. `poi` is a position in `places`."""
    user_ids: list[str]
    """Those whom the model has learned from stand first."""
    places: pd.DataFrame
    """The table of `bench.serve.places`. The catalogue's places stand first."""
    catalogue: Catalogue
    category_ids: list[str]
    n_training_users: int
    friends: np.ndarray
    min_rating: float | None = None
    allowed: list[str] | None = None
    """The owner's list of the places that may be recommended, if there is one."""

    def __len__(self) -> int:
        return len(self.rows["time"])

    @cached_property
    def learned(self) -> Checkins:
        """What the model sees: no bad reviews, and one number for all places outside the catalogue."""
        kept = slice(None) if self.rows["is_learned"].all() else self.rows["is_learned"]
        columns = {name: self.rows[name][kept] for name in CHECKIN_COLUMNS}
        columns["poi"] = np.minimum(columns["poi"], len(self.catalogue))
        return self._checkins(columns, self.catalogue, self.n_training_users)

    @cached_property
    def visits(self) -> Checkins:
        """Every check-in, with all places as the catalogue."""
        places = self.places
        category, names = pd.factorize(places["category"].to_numpy(object))
        category[category < 0] = len(names)
        catalogue = Catalogue(places["lat"].to_numpy(), places["lon"].to_numpy(), category, tuple(names))
        columns = {name: self.rows[name] for name in CHECKIN_COLUMNS} | {"category": category[self.rows["poi"]]}
        # The spare user stands for anyone without check-ins.
        return self._checkins(columns, catalogue, len(self.user_ids) + 1)

    @cached_property
    def is_disliked(self) -> np.ndarray:
        """For each row, whether its user's latest review of its place is a bad one."""
        return is_disliked(self.rows["user"], self.rows["poi"], self.rows["rating"], self.min_rating)

    @cached_property
    def is_allowed(self) -> np.ndarray:
        """For each place, whether it may be recommended at all."""
        if self.allowed is None:
            return np.asarray(self.places.index != UNKNOWN_PLACE)
        return self.places.index.isin(self.allowed)

    @cached_property
    def is_public(self) -> np.ndarray:
        """For each place, whether it may go to someone who has not been there. A listed one needs no visitors."""
        held = self.places["held"].to_numpy()
        return self.is_allowed & (held == Held.NOT if self.allowed is None else held < Held.CATEGORY)

    @cached_property
    def has_hours(self) -> bool:
        """Whether the check-ins have times of day, and not bare dates."""
        return bool(np.ptp(self.rows["local_time"] % DAY_SECONDS))

    @cached_property
    def user_numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.user_ids)}

    def extended(self, more: Log, private: Sequence[str], is_learned: bool = True) -> History:
        """With further check-ins, less those that it has. The catalogue stays, and no place is released."""
        user_ids = list(dict.fromkeys([*self.user_ids, *more.user_ids]))
        places = self._with_places(places_of(more, private))
        poi = places.index.get_indexer(pd.Index(more.poi_ids, dtype=object))[more.poi]
        user = pd.Index(user_ids).get_indexer(more.user_ids)[more.user]
        category = np.append(pd.Index(self.category_ids, dtype=object).get_indexer(more.category_ids), -1)[
            more.category
        ]
        usual = np.append(self.catalogue.category, len(self.category_ids))[np.minimum(poi, len(self.catalogue))]
        added = {"user": user, "poi": poi, "category": np.where(category < 0, usual, category), "time": more.time}
        added |= {"local_time": more.time + more.offset, "lat": more.lat, "lon": more.lon, "rating": ratings_of(more)}
        added["is_learned"] = is_learned & is_liking(user, poi, added["rating"], self.min_rating)
        is_new = ~self._repeats(added)
        at = np.searchsorted(self.rows["time"], more.time[is_new], side="right")
        rows = {name: np.insert(values, at, added[name][is_new]) for name, values in self.rows.items()}
        return replace(self, rows=rows, user_ids=user_ids, places=places)

    def as_log(self) -> Log:
        """The check-ins, as reading them from an export would give."""
        rows = self.rows
        places = self.places.iloc[self.rows["poi"]]
        poi = places.index.to_numpy(object, copy=True)
        unknown = np.flatnonzero(poi == UNKNOWN_PLACE)
        poi[unknown] = [f"unknown {row}" for row in unknown]  # With one check-in each, they stay out of the catalogue.
        user_ids = np.array(self.user_ids, object)
        table = {name: rows[name] for name in ("time", "lat", "lon", "rating")}
        table |= {"user": user_ids[rows["user"]], "poi": poi, "offset": rows["local_time"] - rows["time"]}
        table["category"] = np.array([*self.catalogue.category_names, None], object)[rows["category"]]
        table["category_id"] = np.array([*self.category_ids, None], object)[rows["category"]]
        table["name"] = places["name"].to_numpy(object)
        return build_log(pd.DataFrame(table), pd.DataFrame(user_ids[self.friends], columns=["user", "friend"]))

    def _checkins(self, columns: dict[str, Any], catalogue: Catalogue, n_users: int) -> Checkins:
        listed = self.places.iloc[: len(catalogue)]
        vocabulary = Vocabulary(
            self.user_ids, listed.index.to_numpy(object), listed["name"].to_numpy(object, na_value="")
        )
        return Checkins(
            **columns,
            catalogue=catalogue,
            n_users=n_users,
            friends=self.friends,
            openers_are_targets=True,
            vocabulary=vocabulary,
        )

    def _with_places(self, told: pd.DataFrame) -> pd.DataFrame:
        position = self.places.index.get_indexer(told.index)
        held = self.places["held"].to_numpy(copy=True)
        np.maximum.at(held, position[position >= 0], told["held"].to_numpy()[position >= 0])
        places = self.places.assign(held=held)
        new = told[position < 0]
        if new.empty:
            return places
        return merged(places, new.assign(held=new["held"].clip(lower=Held.FEW_VISITORS)))

    def _repeats(self, added: dict[str, np.ndarray]) -> np.ndarray:
        start = np.searchsorted(self.rows["time"], added["time"][0])
        both = pd.DataFrame({name: np.append(self.rows[name][start:], added[name]) for name in ("user", "poi", "time")})
        return both.duplicated().to_numpy()[len(self) - start :]
