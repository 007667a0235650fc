"""From a model's scores to lists: which places each user may be given, and in which order."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bench.errors import InputError
from bench.evaluate.scoring import score_matrix, top_of_rows
from bench.kit import Model, Queries
from bench.kit.checkins import DAY_SECONDS
from bench.kit.geo import km_between, unit_vectors
from bench.serve.facts import Facts
from bench.serve.history import History
from bench.serve.options import RecommendOptions
from bench.serve.privacy import category_words, check_categories
from bench.serve.reasons import Picks, reasons_for
from bench.serve.saved import Recipe

REACH_KM = 50
_HALVING_KM = 1
_SAME_PLACE_KM = 0.1
_USUAL_REPEATS = 0.25
_CELLS_AT_ONCE = 1 << 18


@dataclass(frozen=True, eq=False)
class _Block:
    """Some users of a request, by the places that it can offer. The catalogue's places stand first."""

    everything: Queries
    """On all check-ins and places, with `present`."""
    places: np.ndarray

    @cached_property
    def present(self) -> np.ndarray:
        assert self.everything.present is not None
        return self.everything.present

    @cached_property
    def is_placed(self) -> np.ndarray:
        return ~np.isnan(self.present[:, 0])

    @cached_property
    def last_place(self) -> np.ndarray:
        return np.where(self.everything.last >= 0, self.everything.log.poi[self.everything.last], -1)

    @cached_property
    def origin(self) -> np.ndarray:
        """Unit vectors of where each user is, or NaN."""
        log, last = self.everything.log, self.everything.last
        last_position = np.where(last >= 0, [log.lat[last], log.lon[last]], np.nan)
        return unit_vectors(*np.where(self.is_placed, self.present[:, :2].T, last_position))

    @cached_property
    def km(self) -> np.ndarray:
        return km_between(self.origin[:, None], self.everything.log.catalogue.points[self.places])

    def with_rows(self, is_counted: np.ndarray | None = None) -> np.ndarray:
        """(users, places) whether the user has a check-in there, or one of those that are counted."""
        own = self.everything.history()
        weights = None if is_counted is None else is_counted[own.values]
        return self.everything.sum_by_poi(own, weights)[:, self.places] > 0


class Ranker:
    """Answers from one state of the check-ins, which never changes."""

    def __init__(self, model: Model, recipe: Recipe, history: History, is_served: np.ndarray | None) -> None:
        """`is_served` tells the training users whom the model knows. It is None if the model reads any user's rows."""
        self._model = model
        self._recipe = recipe
        self._history = history
        self._is_served = is_served
        self._facts = Facts(history)
        users = np.arange(len(history.user_ids) + 1)
        self._learned = Queries.after(history.learned, users)
        self.everyone = Queries.after(history.visits, users)
        self._labels = {"poi": history.places.index.to_numpy(object)}
        self._labels |= {name: history.places[name].fillna("").to_numpy(object) for name in ("name", "category")}

    def answer(
        self, users: np.ndarray, present: np.ndarray, options: RecommendOptions
    ) -> Iterator[dict[str, np.ndarray]]:
        """The columns of the lists, for some users at a time. `user` is a position in `users`."""
        self._check(users, present, options)
        places, is_suitable = self._offered(options)
        size = _CELLS_AT_ONCE // max(len(places), len(self._history.user_ids) // 16) + 1
        for start in range(0, len(users), size):
            chosen = slice(start, start + size)
            block = _Block(replace(self.everyone[users[chosen]], present=present[chosen]), places)
            columns = self._answer_block(block, is_suitable, options)
            yield columns | {"user": columns["user"] + start}

    @cached_property
    def _has_lists(self) -> np.ndarray:
        """For each user, and last for a stranger, whether the model has anything to go by."""
        has_lists = served_users(self._history)
        if self._is_served is not None:
            has_lists &= np.pad(self._is_served, (0, len(has_lists) - len(self._is_served)))
        return has_lists

    def _check(self, users: np.ndarray, present: np.ndarray, options: RecommendOptions) -> None:
        is_placed = ~np.isnan(present[:, 0])
        has_radius = options.within_km is not None
        if (has_radius or is_placed.any()) and np.isnan(self.everyone.log.catalogue.lat).all():
            raise InputError("--at and --within need coordinates, and the saved model's places have none.")
        if has_radius and (~is_placed & (self.everyone.last[users] < 0)).any():
            raise InputError("--within needs --at for a user without check-ins.")
        if self._recipe.target_time and np.isnan(present[:, 2]).any():
            raise InputError("This model was fitted with --target-time, so it needs --time.")

    def _offered(self, options: RecommendOptions) -> tuple[np.ndarray, np.ndarray]:
        """The catalogue and any listed places outside it, and whether each meets the request's conditions."""
        history = self._history
        n_catalogue = len(self._history.catalogue)
        is_suitable = history.is_allowed.copy()
        if options.candidates is not None:
            is_suitable &= history.places.index.isin(options.candidates)
        elif history.allowed is None:
            is_suitable[n_catalogue:] = False
        if options.exclude:
            is_suitable &= ~history.places.index.isin(options.exclude)
        if options.categories:
            catalogue = history.visits.catalogue
            wanted = category_words("|".join(options.categories))
            check_categories(options.categories, catalogue.category_names)
            is_wanted = [bool(wanted & category_words(name)) for name in (*catalogue.category_names, "")]
            is_suitable &= np.array(is_wanted)[catalogue.category]
        outside = n_catalogue + np.flatnonzero(is_suitable[n_catalogue:])
        outside = outside[np.argsort(-self._facts.visitors[outside], kind="stable")]
        places = np.concatenate([np.arange(n_catalogue), outside])
        return places, is_suitable[places]

    def _answer_block(self, block: _Block, is_suitable: np.ndarray, options: RecommendOptions) -> dict[str, np.ndarray]:
        users = block.everything.user
        is_visited = block.with_rows()
        is_allowed = is_suitable & self._allowed(block, is_visited, options)
        has_list = self._has_lists[users]
        queries = self._queries(users[has_list], block.present[has_list])
        scores = self._scores(block, queries, has_list)
        self._demote_last_place(block, scores, is_allowed)

        owner, hidden = np.nonzero(~is_allowed)
        starts = np.searchsorted(owner, np.arange(len(users) + 1))
        lists = top_of_rows(scores, starts, np.ascontiguousarray(hidden), min(options.top, len(block.places)))
        query, position = np.nonzero(lists >= 0)
        column = lists[query, position]
        place = block.places[column]
        km = km_between(block.origin[query], self.everyone.log.catalogue.points[place])
        time, local_time = block.present[query, 2:].T
        picks = Picks(
            self._facts, users[query], place, block.last_place[query], km, time, local_time, is_visited[query, column]
        )
        is_scored = place < len(self._history.catalogue)
        return {
            "user": query,
            "rank": position + 1,
            **{name: labels[place] for name, labels in self._labels.items()},
            "km": km,
            "visited": picks.is_visited,
            "reason": self._reasons(
                picks, queries, np.where(is_scored & has_list[query], np.cumsum(has_list)[query] - 1, -1)
            ),
            "score": np.where(is_scored, scores[query, column], np.nan),
            "fallback": ~has_list[query],
        }

    def _allowed(self, block: _Block, is_visited: np.ndarray, options: RecommendOptions) -> np.ndarray:
        """(users, places) whether the user may be given the place. Every list passes through here."""
        history = self._history
        is_callers_choice = options.candidates is not None
        new_only = options.new_only or (self._recipe.task == "topk" and not is_callers_choice)
        is_allowed = np.where(is_visited, not new_only, history.is_public[block.places])
        if history.min_rating is not None:
            is_allowed &= ~block.with_rows(history.is_disliked)
        if options.within_km is not None:
            is_allowed &= block.km <= options.within_km
        elif block.is_placed.any() and not is_callers_choice:
            is_allowed &= (block.km <= REACH_KM) | ~block.is_placed[:, None]
        return is_allowed

    def _queries(self, users: np.ndarray, present: np.ndarray) -> Queries:
        queries = replace(self._learned[users], present=present)
        if not self._recipe.target_time:
            return queries
        time, local_time = present[:, 2:].T.astype(np.int64)
        return replace(
            queries, target_time=np.maximum(time, queries.log.time[queries.last]), target_local_time=local_time
        )

    def _scores(self, block: _Block, queries: Queries, has_list: np.ndarray) -> np.ndarray:
        """(users, places). Those outside the catalogue come last."""
        n_catalogue = len(self._history.catalogue)
        scores = np.full((len(has_list), len(block.places)), -np.inf)
        scores[~has_list, :n_catalogue] = self._facts.visitors[:n_catalogue]
        if len(queries):
            scores[has_list, :n_catalogue] = score_matrix(self._model, queries)
        is_blind = ~has_list | (self._recipe.task not in self._model.reads_present)
        by_time = is_blind & ~np.isnan(block.present[:, 3]) & self._history.has_hours
        by_place = (is_blind & block.is_placed) | (~has_list & ~np.isnan(block.origin[:, 0]))
        for row in np.flatnonzero(by_time | by_place):
            km = block.km[row, :n_catalogue] if by_place[row] else None
            own = scores[row, :n_catalogue]
            weights = rank_weights(own, km) if has_list[row] else own
            if by_time[row]:
                weights = (
                    weights * self._facts.hour_shares[int(block.present[row, 3]) % DAY_SECONDS // 3600, :n_catalogue]
                )
            scores[row, :n_catalogue] = weights if km is None else weights * nearness(km)
        return scores

    def _demote_last_place(self, block: _Block, scores: np.ndarray, is_allowed: np.ndarray) -> None:
        """The place where a user is gives way to the next best, unless they often check in there twice running."""
        facts = self._facts
        users = block.everything.user
        here = block.last_place
        repeats = facts.own_steps.count(facts.visits.find(users, here), here)
        stays = (repeats > 0) & (repeats >= _USUAL_REPEATS * facts.departures.count(users, here))
        has_left = block.is_placed & (km_between(block.origin, facts.log.catalogue.points[here]) > _SAME_PLACE_KM)
        for row in np.flatnonzero((here >= 0) & (here < len(self._history.catalogue)) & ~stays & ~has_left):
            others = np.where(is_allowed[row], scores[row], -np.inf)
            others[here[row]] = -np.inf
            if (best := others.max()) > -np.inf:
                scores[row, here[row]] = min(scores[row, here[row]], np.nextafter(best, -np.inf))

    def _reasons(self, picks: Picks, queries: Queries, query: np.ndarray) -> np.ndarray:
        """`query` is each entry's position in `queries`, or -1 if the model has not scored it."""
        if not len(query):
            return np.zeros(0, object)
        asked = np.flatnonzero(query >= 0)
        weighed: Mapping[str, np.ndarray] = {}
        own_words = np.full(len(query), "", object)
        if len(asked):
            weighed = self._model.weigh_reasons(queries, query[asked], picks.place[asked])
            own_words[asked] = self._model.explain(queries, query[asked], picks.place[asked])
        weights = {kind: np.bincount(asked, weight, len(query)) for kind, weight in weighed.items()}
        return np.where(own_words == "", reasons_for(picks, weights), own_words)


def served_users(history: History) -> np.ndarray:
    """For each user, and last for a stranger, whether a model can see a check-in of theirs in the catalogue."""
    log = history.learned
    return np.bincount(log.user[log.poi < log.n_pois], minlength=len(history.user_ids) + 1) > 0


def rank_weights(scores: np.ndarray, km: np.ndarray | None) -> np.ndarray:
    """1 / rank, which is on one scale for all models. With distances, only places within reach push a place down."""
    rivals = np.sort(scores if km is None else scores[km <= REACH_KM])
    ahead = len(rivals) - np.searchsorted(rivals, scores, side="right")
    level = len(rivals) - np.searchsorted(rivals, scores) - ahead
    return 1 / (ahead + (level + 1) / 2)


def nearness(km: np.ndarray) -> np.ndarray:
    """A weight that falls with distance. A place without a position counts as being at the edge of reach."""
    return 1 / (1 + np.nan_to_num(km, nan=REACH_KM) / _HALVING_KM)
