"""Data that comes already split: by a column, or as a folder with a file for each part."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from bench.data.ingest.cells import Cells
from bench.data.ingest.files import stem_of
from bench.data.log import PARTS
from bench.data.reading import Reading
from bench.errors import InputError

_PART_OF_WORD = {
    **dict.fromkeys(("train", "training"), 0),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), 1),
    **dict.fromkeys(("test", "testing"), 2),
}
_IGNORED = len(PARTS)


def read_parts(cells: Cells, reading: Reading) -> np.ndarray:
    """Each row's position in `PARTS`, or -1 if its cell in the column `split` names none."""
    codes, words = pd.factorize(cells.frame["split"])
    known = _PART_OF_WORD | {"ignore": _IGNORED}
    parts = np.array([*(known.get(word.casefold(), -1) for word in words), -1], np.int8)[codes]
    if (parts < 0).any():
        first = int(np.argmax(parts < 0))
        found = "empty" if codes[first] < 0 else repr(words[codes[first]][:60])
        reading.unknown_part = f"{cells.table}, line {cells.frame.index[first]}: '{cells.names['split']}' is {found}."
    return parts


def with_ignored_rows_placed(rows: pd.DataFrame) -> pd.Series:
    """STHGCN tags as `ignore` the rows that are only history. Each goes with its trajectory's next tagged row."""
    if not (rows["part"] == _IGNORED).any():
        return rows["part"]
    in_order = rows.sort_values(["time", "part"], ascending=[True, False], kind="stable")
    part = in_order["part"].mask(in_order["part"] == _IGNORED)
    owners = [in_order[name] for name in ("user", "trajectory") if name in in_order]
    placed = part.groupby(owners, observed=True).bfill().fillna(part.bfill()).fillna(part.ffill())
    return placed.fillna(-1).astype(np.int8).reindex(rows.index)


def find_part_files(tables: list[Path]) -> dict[int, Path]:
    """The table for each part, such as `NYC_train.csv`. There are none unless training and test are there."""
    found: dict[int, list[Path]] = {}
    for path in tables:
        words = re.findall("[a-z]+", stem_of(path).lower())
        if parts := [_PART_OF_WORD[word] for word in words if word in _PART_OF_WORD]:
            found.setdefault(parts[-1], []).append(path)
    if not {0, 2} <= found.keys():
        return {}
    for part, paths in found.items():
        if len(paths) > 1:
            raise InputError(
                f"{paths[0].parent} has two {PARTS[part]} files, {paths[0].name} and {paths[1].name}. Keep one."
            )
    return {part: found[part][0] for part in sorted(found)}
