"""An export, read in the light of the saved model that it continues."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bench.data.datasets import Dataset, load_dataset
from bench.data.log import Log
from bench.data.source import Source, TableLike
from bench.errors import InputError
from bench.serve.history import History
from bench.serve.intake import check_positions, history_of, likings_of, remembered_places, without_future
from bench.serve.places import DETAILS, UNKNOWN_PLACE, place_table, read_place_list
from bench.serve.privacy import check_categories
from bench.serve.ratings import infer_min_rating
from bench.serve.refit import check_nothing_lost, continues
from bench.serve.saved import Recipe, Saved


@dataclass(frozen=True)
class Export:
    dataset: Dataset
    source: Source
    earlier: Saved | None
    """The saved model whose log it continues. What that knew of places is kept."""
    forgotten: Sequence[str]

    def completed(self, recipe: Recipe, private: Sequence[str], min_rating: float | None) -> Recipe:
        """The recipe, with the way of reading, the private categories and the scale of the ratings."""
        log, reading = self.dataset.log, self.dataset.reading
        listed = [] if reading.places is None else place_table(reading.places)["category"].dropna().tolist()
        check_categories(private, [*log.category_names, *listed])
        if self.earlier:
            private = sorted({*self.earlier.recipe.private, *private})
        if min_rating is not None and log.rating is None:
            raise InputError("--min-rating needs a column of ratings. Name it with --column rating=NAME.")
        if min_rating is None and self.earlier:
            min_rating = self.earlier.recipe.min_rating
        if min_rating is None:
            min_rating = infer_min_rating(log)
        order = {"dates": reading.date_order} if reading.date_order else {}
        return replace(recipe, private=list(private), min_rating=min_rating, reading=self.source.conventions | order)

    def take_in(self, recipe: Recipe, allow: TableLike | Iterable[str] | None, force: bool) -> tuple[Dataset, History]:
        """The check-ins to learn from, and the history to save."""
        owners = None if allow is None else read_place_list(allow, self.source.columns)
        tables = [
            place_table(each, recipe.private) for each in (self.dataset.reading.places, owners) if each is not None
        ]
        allowed = None if owners is None else owners.index.tolist()
        if self.earlier:
            tables.append(remembered_places(self._earlier_places(self.earlier.history), recipe.private))
            allowed = self.earlier.history.allowed if allowed is None else allowed
        liked, disliked = likings_of(self.dataset, recipe.min_rating)
        history = replace(history_of(liked, disliked, recipe, tables), allowed=allowed)
        if not history.is_allowed[: len(history.catalogue)].any():
            raise InputError(
                f"--allow lists none of the places that were visited, such as {history.places.index[0]!r}."
            )
        if self.earlier and not force:
            check_nothing_lost(self.earlier.history, history, self.forgotten)
        return liked, history

    def _earlier_places(self, earlier: History) -> pd.DataFrame:
        """A place that only forgotten users went to is forgotten with them, since its name may be theirs."""
        poi = earlier.rows["poi"]
        is_forgotten = np.isin(earlier.user_ids, self.forgotten)[earlier.rows["user"]]
        theirs = earlier.places.index[np.setdiff1d(poi[is_forgotten], poi[~is_forgotten])]
        gone = theirs.difference([*self.dataset.log.poi_ids, *(earlier.allowed or ())])
        return earlier.places.drop([*gone, UNKNOWN_PLACE], errors="ignore")


def read_export(source: Source, saved: Saved | None, is_refit: bool, forget: Sequence[str]) -> Export:
    """A refit without a dataset uses the saved check-ins. A new fit ignores a saved model of unrelated data."""
    if saved and not is_refit and not continues(saved.history, load_dataset(source, quietly=True).log):
        saved = None
    if saved and is_refit and source.dataset is None:
        dataset = Dataset("the saved check-ins", "own data", saved.history.as_log())
    else:
        dataset = load_dataset(replace(source, known_places=saved.history.places[DETAILS] if saved else None))
    log = without_future(dataset.log) or dataset.log
    known = {*log.user_ids, *(saved.history.user_ids if saved else ())}
    if unknown := sorted(set(forget) - known):
        raise InputError(f"--forget names the user {unknown[0]!r}, who has no check-ins here.")
    is_forgotten = np.isin(log.user_ids, forget)[log.user]
    if is_forgotten.all():
        raise InputError("--forget names every user. Delete the folder instead.")
    if is_forgotten.any():
        log = log.only(~is_forgotten)
    check_positions(log)
    if saved:
        _remark_on_blanks(saved.history, log)
    return Export(replace(dataset, log=log), source, saved, forget)


def _remark_on_blanks(earlier: History, log: Log) -> None:
    """A column that has been renamed, or a table of places that was left out, shows in the places that are new."""
    is_new = ~pd.Index(log.poi_ids, dtype=object).isin(earlier.places.index)[log.poi]
    for detail, label, is_blank in (("category", "category", log.category < 0), ("lat", "position", np.isnan(log.lat))):
        if is_new.any() and is_blank[is_new].all() and earlier.places[detail].notna().mean() > 0.5:
            logging.getLogger("poimark").warning(
                "None of the %d new places has a %s, though the known ones do. Give --pois or --column.",
                len(np.unique(log.poi[is_new])),
                label,
            )
