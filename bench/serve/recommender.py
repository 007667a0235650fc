"""Ranked lists from a saved model, in the user's own ids."""

import datetime
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bench.data.columns import Layout
from bench.data.datasets import load_dataset
from bench.data.formats import read_cells
from bench.data.log import Log
from bench.data.reading import Reading
from bench.data.source import Source, Table
from bench.errors import InputError
from bench.evaluate.scoring import score_matrix, top_of_rows
from bench.kit import Queries
from bench.kit.geo import km_between, unit_vectors
from bench.registry.description import build_model
from bench.serve.privacy import category_words, check_categories
from bench.serve.saved import Saved
from bench.serve.state import State, restore
from bench.serve.wishes import Wishes

FALLBACK = "many people go here; we know nothing of you yet"
_CELLS_AT_ONCE = 1 << 18


class Recommender:
    """A saved model, loaded. `since` adds check-ins made after training, and `exclude` leaves places out."""

    def __init__(
        self,
        folder: str | Path,
        *,
        model: str | Path | None = None,
        since: "Table | None" = None,
        exclude: "Table | Iterable[str] | None" = None,
    ) -> None:
        saved = Saved.read(Path(folder))
        self.recipe, self._history, self._private = saved.recipe, saved.history, saved.private
        self._model = build_model(self.recipe.entry(model), self.recipe.settings)
        try:
            restore(self._model, State(saved.tree, saved.weights), saved.history.log, self.recipe)
        except (KeyError, RuntimeError, ValueError) as error:
            raise InputError(f"The weights in {folder} do not fit this code of {self.recipe.model}: {error}") from error
        self._visitors = saved.history.log.visitors
        if since is not None:
            self._history = saved.history.extended(self._read_more(since))
        history, log = self._history, self._history.log
        self._everyone = Queries.after(log, np.arange(len(history.user_ids) + 1))
        self._open = np.ones(log.n_pois, bool) if exclude is None else ~self._named(exclude)
        categories = np.array([*log.catalogue.category_names, ""], object)[log.catalogue.category]
        self._labels = {"poi": np.array(history.poi_ids, object), "name": np.array(history.poi_names, object)}
        self._labels["category"] = categories

    @property
    def users(self) -> list[str]:
        return self._history.user_ids

    def recommend(
        self,
        user: Any = None,
        *,
        top: int = 10,
        at: Sequence[float] | None = None,
        time: str | datetime.datetime | None = None,
        within: str | float | None = None,
        category: str | Sequence[str] = (),
        new_only: bool = False,
    ) -> pd.DataFrame:
        """The best places for a user, a list of users, or all. There is a row for each user and rank."""
        wishes = Wishes(top, at, time, within, [category] if isinstance(category, str) else category, new_only)
        users = self.users if user is None else [str(user)] if np.isscalar(user) else list(map(str, user))
        blocks = list(self._blocks(users, wishes))
        return pd.DataFrame({name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]})

    def _blocks(self, users: list[str], wishes: Wishes) -> Iterator[dict[str, np.ndarray]]:
        log, numbers = self._history.log, self._history.user_numbers
        if not users:
            raise InputError("Name at least one user.")
        if wishes.within is not None and np.isnan(log.catalogue.lat).all():
            raise InputError("--within needs coordinates, and the saved model's places have none.")
        if wishes.within is not None and wishes.at is None and not all(map(numbers.__contains__, users)):
            raise InputError("--within needs --at for a user without check-ins.")
        suitable, size = self._open & self._of_categories(wishes.categories), _CELLS_AT_ONCE // log.n_pois + 1
        for start in range(0, len(users), size):
            names = np.array(users[start : start + size], object)
            queries = self._queries(np.array([numbers.get(name, len(numbers)) for name in names]), wishes)
            yield self._answer(names, queries, suitable, wishes)

    def _queries(self, users: np.ndarray, wishes: Wishes) -> Queries:
        queries, log = self._everyone[users], self._history.log
        present, latest = np.full((len(users), 4), np.nan), log.time[queries.last]
        present[:, :2] = np.nan if wishes.at is None else wishes.at
        if clock := wishes.clock(log.local_time[queries.last] - latest):
            present[:, 2], present[:, 3] = clock
        if not self.recipe.target_time:
            return replace(queries, present=present)
        if clock is None:
            raise InputError("This model was fitted with --target-time, so it needs --time.")
        return replace(queries, present=present, target_time=np.maximum(clock[0], latest), target_local_time=clock[1])

    def _answer(self, names: np.ndarray, queries: Queries, suitable: np.ndarray, wishes: Wishes) -> dict[str, Any]:
        log, is_known = queries.log, queries.last >= 0
        visited = queries.sum_by_poi(queries.history()) > 0
        new_only = wishes.new_only or self.recipe.task == "topk"
        allowed = suitable & np.where(visited, not new_only, ~self._private)
        last = np.where(is_known, [log.lat[queries.last], log.lon[queries.last]], np.nan)
        origin = unit_vectors(*(last if wishes.at is None else np.repeat([wishes.at], len(names), axis=0).T))
        if (radius := wishes.radius_km()) is not None:
            allowed &= km_between(origin[:, None], log.catalogue.points) <= radius

        known, scores = queries if is_known.all() else queries[is_known], np.tile(1.0 * self._visitors, (len(names), 1))
        if len(known):
            scores[is_known] = score_matrix(self._model, known)
        owner, hidden = np.nonzero(~allowed)
        starts = np.searchsorted(owner, np.arange(len(names) + 1))
        lists = top_of_rows(scores, starts, np.ascontiguousarray(hidden), min(wishes.top, log.n_pois))
        query, place = np.nonzero(lists >= 0)
        poi, reason, asked = lists[query, place], np.full(len(query), FALLBACK, object), is_known[query]
        if asked.any():
            reason[asked] = self._model.explain(known, np.cumsum(is_known)[query[asked]] - 1, poi[asked])
        return {
            "user": names[query],
            "rank": place + 1,
            **{name: labels[poi] for name, labels in self._labels.items()},
            "km": km_between(origin[query], log.catalogue.points[poi]),
            "visited": visited[query, poi],
            "reason": reason,
            "score": scores[query, poi],
            "fallback": ~asked,
        }

    def _of_categories(self, wanted: Sequence[str]) -> np.ndarray | bool:
        if not wanted:
            return True
        catalogue, chosen = self._history.log.catalogue, category_words("|".join(wanted))
        check_categories(wanted, catalogue.category_names)
        return np.array([bool(chosen & category_words(each)) for each in (*catalogue.category_names, "")])[
            catalogue.category
        ]

    def _read_more(self, table: Table) -> Log:
        """As the training export was read, but whole, and perhaps without what tells of the places."""
        reading = {name: value for name, value in self.recipe.reading.items() if name not in ("city", "bbox")}
        named = reading.pop("columns", {}).items()
        columns = {role: name for role, name in named if role in ("user", "poi", "time", "date") or not name}
        source, catalogue = Source(table, columns=columns, **reading), self._history.log.catalogue
        if self._history.poi_numbers.keys() & set(load_dataset(source, quietly=True).log.poi_ids):
            # The places' positions also give the rows their local time.
            places = pd.DataFrame({"poi": self._history.poi_ids, "lat": catalogue.lat, "lon": catalogue.lon})
            source = replace(source, pois=places)
        return load_dataset(source).log

    def _named(self, places: "Table | Iterable[str]") -> np.ndarray:
        if isinstance(places, str | Path | pd.DataFrame):
            cells = read_cells(places, Layout(("poi",), (), self.recipe.reading.get("columns", {}), ("poi",)))
            places = cells.ids("poi")[cells.settle(reading := Reading())]
            if reading.skipped:
                raise InputError(f"{reading.skipped[0]} A closed place must not slip through, so mend that row.")
        names, numbers = set(map(str, places)), self._history.poi_numbers
        if unknown := sorted(names - numbers.keys()):
            logging.getLogger("poimark").warning(
                "%d of the %d excluded places, such as %r, are not in the catalogue.",
                len(unknown),
                len(names),
                unknown[0],
            )
        return np.isin(np.arange(len(numbers)), [numbers[name] for name in names & numbers.keys()])
