"""A saved model, loaded: the calls that a program makes, in its own ids."""

import logging
import random
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from bench.data.datasets import load_dataset
from bench.data.log import Log, build_log
from bench.data.source import Source, TableLike
from bench.errors import InputError, NoCheckinsError
from bench.serve.clock import clock_times
from bench.serve.intake import without_future
from bench.serve.loading import load_model
from bench.serve.options import (
    RecommendOptions,
    is_missing,
    read_distance_km,
    read_ids,
    read_moments,
    read_positions,
    read_users,
)
from bench.serve.places import DETAILS, as_id, read_place_list
from bench.serve.ranking import Ranker, served_users
from bench.serve.saved import Saved

# One for all recommenders, since compiled kernels share one pool of threads, which takes one caller at a time.
_LOCK = threading.RLock()
_warn = logging.getLogger("poimark").warning


class Recommender:
    """A saved model. Threads may share it: calls take turns, and each sees the check-ins added before it."""

    def __init__(
        self,
        folder: str | Path,
        *,
        model: str | Path | None = None,
        since: TableLike | None = None,
        exclude: TableLike | Iterable[str] | None = None,
    ) -> None:
        saved = Saved.read(Path(folder))
        self.recipe, self._history = saved.recipe, saved.history
        with _LOCK, _callers_random_state_kept():
            self._model, serves_newcomers = load_model(self.recipe.spec(model), saved, Path(folder))
        self._is_served = None if serves_newcomers else served_users(saved.history)
        self._ranker: Ranker | None = None
        if since is not None:
            self.add_checkins(since)
        self._excluded = [] if exclude is None else self._closed_places(exclude)

    @property
    def users(self) -> list[str]:
        return list(self._history.user_ids)

    def recommend(
        self,
        user: Any = None,
        *,
        top: int = 10,
        at: Any = None,
        time: Any = None,
        within: str | float | None = None,
        category: str | Sequence[str] = (),
        new_only: bool = False,
        exclude: Any = (),
    ) -> pd.DataFrame:
        """The best places for a user or a list of users, with a row for each user and rank.

        `at` and `time` take one value for all, a list with one for each user, or a dict by user.
        """
        options = RecommendOptions(
            top=top,
            within_km=read_distance_km(within),
            categories=[category] if isinstance(category, str) else list(category),
            new_only=new_only,
            exclude=[*self._excluded, *read_ids(exclude)],
        )
        return self._answer(read_users(user), at, time, options)

    def recommend_all(self, **options: Any) -> pd.DataFrame:
        """`recommend` for everyone who has check-ins. Each list may hold that user's own private places."""
        return self.recommend(self.users, **options)

    def rank(self, user: Any, candidates: Any, *, at: Any = None, time: Any = None) -> pd.DataFrame:
        """The caller's own places, best first, less any that are unknown or that the user may not be given."""
        places = read_ids(candidates)
        options = RecommendOptions(top=max(len(places), 1), exclude=self._excluded, candidates=places)
        return self._answer(read_users(user), at, time, options)

    def add_checkin(self, user: Any, poi: Any, time: Any = "now", *, rating: float | None = None) -> None:
        """Take one check-in into account from now on. The saved folder is not changed."""
        if is_missing(user) or is_missing(poi) or is_missing(time):
            raise InputError("A check-in needs a user, a place and a time.")
        user, poi = as_id(user), as_id(poi)
        with _LOCK:
            history = self._history
            position = history.places.reindex([poi])[["lat", "lon"]].to_numpy(float)
            own = np.flatnonzero(history.rows["user"] == history.user_numbers.get(user, -1))
            last = own[-1:] if len(own) else np.array([-1])
            ((instant, local_time),) = self._clock(read_moments(time, [user]), position, last)
            row = {"user": user, "poi": poi, "time": int(instant), "offset": int(local_time - instant)}
            row |= {"lat": position[0, 0], "lon": position[0, 1], "rating": np.nan if rating is None else rating}
            self._add(build_log(pd.DataFrame([row])))

    def add_checkins(self, checkins: TableLike) -> None:
        """The same for a file or DataFrame in the export's layout. Rows that are known already are passed over."""
        reading = {name: value for name, value in self.recipe.reading.items() if name not in ("city", "bbox")}
        with suppress(NoCheckinsError):
            self._add(load_dataset(Source(checkins, known_places=self._history.places[DETAILS], **reading)).log)

    def _add(self, more: Log) -> None:
        if more.rating is not None and self.recipe.min_rating is None:
            _warn("The saved model was fitted without ratings, so each new review counts as a visit.")
        with _LOCK:
            if kept := without_future(more, self._history.rows["time"][-1]):
                self._history = self._history.extended(kept, self.recipe.private)
                self._ranker = None

    def _answer(self, users: list[str], at: Any, time: Any, options: RecommendOptions) -> pd.DataFrame:
        positions, moments = read_positions(at, users), read_moments(time, users)
        with _LOCK:
            if self._ranker is None:
                self._ranker = Ranker(self._model, self.recipe, self._history, self._is_served)
            known = self._history.user_numbers
            numbers = np.array([known.get(user, len(known)) for user in users])
            present = np.hstack([positions, self._clock(moments, positions, self._ranker.everyone.last[numbers])])
            blocks = list(self._ranker.answer(numbers, present, options))
        columns = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
        return pd.DataFrame(columns | {"user": np.array(users, object)[columns["user"]]})

    def _clock(self, moments: np.ndarray, at: np.ndarray, last: np.ndarray) -> np.ndarray:
        return clock_times(self._history, self.recipe.reading.get("timezone"), moments, at, last)

    def _closed_places(self, places: TableLike | Iterable[str]) -> list[str]:
        listed = read_place_list(places, self.recipe.reading.get("columns", {})).index
        if len(unknown := listed.difference(self._history.places.index)):
            _warn("%d of the %d excluded places, such as %r, are not known.", len(unknown), len(listed), unknown[0])
        return listed.tolist()


@contextmanager
def _callers_random_state_kept() -> Iterator[None]:
    """Restoring a model seeds the global generators, which a server may use for its own ends."""
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002
