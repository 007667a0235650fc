"""Data that comes already split: by a column, or as a folder with a file for each part."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from bench.data.cells import Cells
from bench.data.files import format_suffix, stem_of
from bench.data.formats import READERS
from bench.data.log import PARTS
from bench.data.reading import Reading
from bench.errors import InputError

_PART_OF_WORD = {
    **dict.fromkeys(("train", "training"), 0),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), 1),
    **dict.fromkeys(("test", "testing"), 2),
}


def read_parts(cells: Cells, reading: Reading) -> np.ndarray:
    """Each row's position in `PARTS`, or -1 if its cell in the column `split` names none."""
    codes, words = pd.factorize(cells.frame["split"])
    parts = np.array([*(_PART_OF_WORD.get(word.casefold(), -1) for word in words), -1], np.int8)[codes]
    if (parts < 0).any():
        first = int(np.argmax(parts < 0))
        found = "empty" if codes[first] < 0 else repr(words[codes[first]][:60])
        reading.unknown_part = f"{cells.table}, line {cells.frame.index[first]}: '{cells.names['split']}' is {found}."
    return parts


def find_part_files(folder: Path) -> dict[int, Path]:
    """The folder's table for each part, such as `NYC_train.csv`. There are none unless training and test are there."""
    found: dict[int, list[Path]] = {}
    for path in sorted(folder.iterdir()):
        words = re.findall("[a-z]+", stem_of(path).lower())
        parts = [_PART_OF_WORD[word] for word in words if word in _PART_OF_WORD]
        is_table = path.is_file() and format_suffix(path) in READERS
        if parts and is_table and not path.name.startswith((".", "~$")):
            found.setdefault(parts[-1], []).append(path)
    if not {0, 2} <= found.keys():
        return {}
    for part, paths in found.items():
        if len(paths) > 1:
            raise InputError(f"{folder} has two {PARTS[part]} files, {paths[0].name} and {paths[1].name}. Keep one.")
    return {part: found[part][0] for part in sorted(found)}
