"""A saved model's folder. All of it is one file, so a new fit replaces it in one step."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bench.archive import DAMAGE, read_archive, write_archive
from bench.errors import InputError
from bench.registry import Entry, find_model, registered_models
from bench.serve.history import History

FORMAT_VERSION = 1
FILE_NAME = "model.npz"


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

    def entry(self, named: str | Path | None) -> Entry:
        """A folder cannot make poimark run code: any but a registered model must be named by the user."""
        if named is None and self.model not in registered_models():
            raise InputError(f"The saved model, {self.model!r}, is not a registered one. Name its file too.")
        entry = find_model(str(named or self.model))
        if entry.name != self.model:
            raise InputError(f"The saved model is {self.model!r}, not {entry.name!r}.")
        return entry


@dataclass(frozen=True, eq=False)
class Saved:
    recipe: Recipe
    history: History
    private: np.ndarray
    """For each catalogue POI, whether it goes only to those who have been there."""
    tree: Any
    weights: dict[str, np.ndarray]
    """With `tree`, the model's `State`."""

    def write(self, folder: Path) -> None:
        vocabulary, rows = self.history.pack()
        fields = {"recipe": vars(self.recipe), "vocabulary": vocabulary, "state": self.tree}
        arrays = {"private": self.private} | {f"history.{name}": values for name, values in rows.items()}
        arrays |= {f"state.{name}": values for name, values in self.weights.items()}
        try:
            write_archive(folder / FILE_NAME, FORMAT_VERSION, fields, arrays, compress=False)
        except OSError as error:
            raise InputError(f"Cannot save to {folder}: {error.strerror}. A model saved there is unharmed.") from error

    @classmethod
    def read(cls, folder: Path) -> "Saved":
        path = folder.expanduser() / FILE_NAME
        if not path.is_file():
            raise InputError(f"There is no saved model in {folder}. Make one with `python -m bench fit`.")
        try:
            fields, arrays = read_archive(path, FORMAT_VERSION)
            rows, weights = (
                {name.removeprefix(part): values for name, values in arrays.items() if name.startswith(part)}
                for part in ("history.", "state.")
            )
            history = History.unpack(fields["vocabulary"], rows)
            return cls(Recipe(**fields["recipe"]), history, arrays["private"], fields["state"], weights)
        except DAMAGE as error:
            raise InputError(f"{path} is damaged, or is no saved model. Fit it again.") from error
