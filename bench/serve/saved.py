"""A saved model's folder. The model is one file, so a new fit replaces it in one step."""

import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bench.archive import DAMAGE, dump_archive, read_archive
from bench.cache import atomic_write, copy_permissions
from bench.errors import InputError
from bench.kit import Catalogue
from bench.registry import ModelSpec, find_model, registered_models
from bench.serve.history import History
from bench.serve.places import UNKNOWN_PLACE, place_table
from bench.serve.privacy import Held, held_by_visits

FORMAT_VERSION = 2
FILE_NAME = "model.npz"
PREVIOUS = "previous"
"""The folder, within a saved model's, that holds the model which it replaced."""
_CATALOGUE = ("lat", "lon", "category")


class DamagedModelError(InputError):
    """The file is there, and is no saved model."""


@dataclass(frozen=True)
class Recipe:
    """All that a refit on a later export needs."""

    model: str
    task: str
    settings: dict[str, Any]
    target_time: bool
    min_poi_checkins: int
    private: list[str]
    """Categories that the user called private."""
    reading: dict[str, Any]
    """The options that the data was read with."""
    epochs: int | None = None
    """The epoch that validation chose."""
    curve: list[float] = field(default_factory=list)
    """What each validation during that fit gave."""
    validation: dict[str, float] = field(default_factory=dict)
    """The metrics of that fit. A refit is not validated, so it has none."""
    min_rating: float | None = None
    """The lowest rating that is not a bad review."""

    def spec(self, named: str | Path | None) -> ModelSpec:
        """A folder cannot make poimark run code: any but a registered model must be named by the user."""
        if named is None and self.model not in registered_models():
            raise InputError(f"The saved model, {self.model!r}, is not a registered one. Name its file too.")
        spec = find_model(str(named or self.model))
        if spec.name != self.model:
            raise InputError(f"The saved model is {self.model!r}, not {spec.name!r}.")
        return spec


@dataclass(frozen=True, eq=False)
class Weights:
    """What a model has learned, and what tells whether today's code is the code that learned it."""

    tree: Any = None
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    """With `tree`, the model's `State`."""
    code: str = ""
    """A hash of the model's version, or of a user's source. Format 1 has none."""
    files: dict[str, str] = field(default_factory=dict)
    """The hashes of the Python files that a user's model imported."""
    probes: list[list[float]] = field(default_factory=list)
    """Some scores of a few users, which the restored model must give again."""
    serves_newcomers: bool = False
    """Whether its scores follow the check-ins of a user whom it has not learned from."""


@dataclass(frozen=True, eq=False)
class Saved:
    recipe: Recipe
    history: History
    weights: Weights

    def write(self, folder: Path, keeps_previous: bool = False) -> None:
        vocabulary, arrays = _pack(self.history)
        state = vars(self.weights).copy()
        arrays |= {f"state.{name}": values for name, values in state.pop("arrays").items()}
        fields = {"recipe": vars(self.recipe), "vocabulary": vocabulary, "state": state}
        path, previous = folder / FILE_NAME, folder / PREVIOUS / FILE_NAME
        try:
            with atomic_write(path, is_private=True) as file:
                dump_archive(file, FORMAT_VERSION, fields, arrays, compress=False)
                if keeps_previous:
                    with path.open("rb") as old, atomic_write(previous, is_private=True) as copy:
                        shutil.copyfileobj(old, copy)
                    copy_permissions(path, previous)
        except OSError as error:
            raise InputError(f"Cannot save to {folder}: {error.strerror}. A model saved there is unharmed.") from error

    @classmethod
    def read(cls, folder: Path) -> Saved:
        path = folder.expanduser() / FILE_NAME
        try:
            if not path.is_file():
                raise InputError(f"There is no saved model in {folder}. Make one with `python -m bench fit`.")
            fields, arrays = read_archive(path, FORMAT_VERSION)
            recipe = Recipe(**fields["recipe"])
            if "private" in arrays:
                return cls(recipe, _unpack_format_1(fields["vocabulary"], arrays), Weights())
            history = _unpack(fields["vocabulary"], arrays, recipe)
            return cls(recipe, history, Weights(arrays=_members(arrays, "state."), **fields["state"]))
        except PermissionError as error:
            raise InputError(
                f"You may not read {path}. Its owner can allow it with chmod, which refits keep."
            ) from error
        except (*DAMAGE, IndexError) as error:
            raise DamagedModelError(f"{path} is damaged, or is no saved model. Fit it again.") from error


def _members(arrays: dict[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    return {name.removeprefix(prefix): values for name, values in arrays.items() if name.startswith(prefix)}


def _pack(history: History) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    places, catalogue = history.places, history.catalogue
    vocabulary = {name: getattr(history, name) for name in ("user_ids", "category_ids", "n_training_users", "allowed")}
    vocabulary |= {"category_names": catalogue.category_names, "poi_ids": places.index.tolist()}
    vocabulary |= {f"poi_{name}": places[name].fillna("").tolist() for name in ("name", "category")}
    arrays = {f"history.{name}": values for name, values in history.rows.items()} | {"friends": history.friends}
    arrays |= {f"catalogue.{name}": getattr(catalogue, name) for name in _CATALOGUE}
    return vocabulary, arrays | {f"places.{name}": places[name].to_numpy() for name in ("lat", "lon", "held")}


def _unpack(vocabulary: dict[str, Any], arrays: dict[str, np.ndarray], recipe: Recipe) -> History:
    details = _members(arrays, "places.") | {name: vocabulary[f"poi_{name}"] for name in ("name", "category")}
    return History(
        rows=_members(arrays, "history."),
        user_ids=vocabulary["user_ids"],
        places=place_table(pd.DataFrame(details, vocabulary["poi_ids"])).assign(held=details["held"]),
        catalogue=Catalogue(**_members(arrays, "catalogue."), category_names=tuple(vocabulary["category_names"])),
        category_ids=vocabulary["category_ids"],
        n_training_users=vocabulary["n_training_users"],
        friends=arrays["friends"],
        min_rating=recipe.min_rating,
        allowed=vocabulary["allowed"],
    )


def _unpack_format_1(vocabulary: dict[str, Any], arrays: dict[str, np.ndarray]) -> History:
    """It knows the catalogue's places alone. Today's rule of privacy is applied to them, on top of its own."""
    rows = _members(arrays, "history.")
    names = tuple(vocabulary["category_names"])
    lat, lon, category = (rows.pop(f"poi_{name}") for name in _CATALOGUE)
    friends, count = rows.pop("friends"), len(rows["time"])
    details = {"name": vocabulary["poi_names"], "category": np.array([*names, ""], object)[category]}
    ids = vocabulary["poi_ids"]
    places = place_table(pd.DataFrame(details | {"lat": lat, "lon": lon}, ids).reindex([*ids, UNKNOWN_PLACE]))
    visitors = pd.Series(rows["user"]).groupby(rows["poi"]).nunique().reindex(range(len(ids))).to_numpy()
    # It held a place back for a single visitor, or else for its category.
    had_private_category = np.append(arrays["private"] & (visitors > 1), True)
    held = np.maximum(places["held"].to_numpy(), held_by_visits(rows["user"], rows["poi"], len(places)))
    return History(
        rows=rows | {"rating": np.full(count, np.nan), "is_learned": np.ones(count, bool)},
        user_ids=vocabulary["user_ids"],
        places=places.assign(held=np.where(had_private_category, Held.CATEGORY, held).astype(np.int8)),
        catalogue=Catalogue(lat, lon, category, names),
        category_ids=vocabulary["category_ids"],
        n_training_users=len(vocabulary["user_ids"]),
        friends=friends,
    )
