"""The data's own ids and names, for the numbers that models work with."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bench.data.hashing import digest


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Ids are text, and a number is a position in one of these lists.

    A model uses it to attach data of its own. This gives a price to each catalogue POI:

        prices = pd.read_csv("prices.csv", dtype={"poi": str}).set_index("poi")["price"]
        price = prices.reindex(train.vocabulary.poi_ids).to_numpy()
    """

    user_ids: Sequence[str] = ()
    poi_ids: Sequence[str] = ()
    """The id of each POI in the catalogue."""
    poi_names: Sequence[str] = ()
    """The name of each POI in the catalogue. It is empty text where the data gives none."""

    def __deepcopy__(self, copies: object) -> Vocabulary:
        """It never changes, so a copy of a model may share it."""
        return self

    def user_numbers(self, ids: Iterable[object]) -> np.ndarray:
        """The number of each of these users, or -1 for one who is not known."""
        return self._user_index.get_indexer(_as_text(ids))

    def poi_numbers(self, ids: Iterable[object]) -> np.ndarray:
        """The number of each of these POIs, or -1 for one that is not in the catalogue."""
        return self._poi_index.get_indexer(_as_text(ids))

    @cached_property
    def digest(self) -> str:
        return digest(list(self.user_ids), list(self.poi_ids), list(self.poi_names))

    @cached_property
    def _user_index(self) -> pd.Index:
        return pd.Index(self.user_ids, dtype=object)

    @cached_property
    def _poi_index(self) -> pd.Index:
        return pd.Index(self.poi_ids, dtype=object)


def _as_text(ids: Iterable[object]) -> pd.Index:
    return pd.Index([str(each) for each in ids], dtype=object)
