"""Text cells of a table, turned into typed columns. A bad cell is reported with its line."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from bench.errors import InputError


@dataclass(frozen=True)
class Cells:
    """Trimmed text, missing where blank, indexed by line number."""

    path: Path
    frame: pd.DataFrame

    def __contains__(self, column: str) -> bool:
        return column in self.frame

    def refuse(self, bad: pd.Series, column: str, problem: str) -> None:
        """Raise for the first row where `bad` holds."""
        if not bad.any():
            return
        line, count = bad.idxmax(), int(bad.sum())
        value = self.frame.at[line, column]
        shown = "" if pd.isna(value) else f" '{value[:60]}'"
        others = f" ({count:,} rows are like it)" if count > 1 else ""
        raise InputError(f"{self.path}, line {line}: {column}{shown} {problem}{others}.")

    def text(self, column: str) -> pd.Series:
        """A column that no row may leave blank."""
        self.refuse(self.frame[column].isna(), column, "is empty")
        return self.frame[column]

    def numbers(self, column: str) -> pd.Series:
        """A column of numbers, with a decimal point or comma. Blank, "NaN", "n/a" and "null" are NaN."""
        text = self.frame[column].str.replace(",", ".", regex=False)
        text = text.mask(matches(text, r"(?i)nan|n/?a|null"))
        self.refuse(~matches(text, r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?") & text.notna(), column, "is not a number")
        return pd.Series(pa.array(text).cast(pa.float64()).to_numpy(zero_copy_only=False), text.index)

    def coordinates(self) -> dict[str, pd.Series]:
        """`lat` and `lon` in degrees. A row with only one of them, or at (0, 0), has no position."""
        lat, lon = self.numbers("lat"), self.numbers("lon")
        self.refuse(lat.abs() > 90, "lat", "is not between -90 and 90, so lat and lon may be swapped")
        self.refuse(lon.abs() > 180, "lon", "is not between -180 and 180")
        unplaced = lat.isna() | lon.isna() | ((lat == 0) & (lon == 0))
        return {"lat": lat.mask(unplaced), "lon": lon.mask(unplaced)}


def matches(text: pd.Series, pattern: str) -> pd.Series:
    """Which cells are wholly of this pattern."""
    return text.str.fullmatch(pattern, na=False).astype(bool)


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def parse_cells(path: Path, body: str, separator: str, columns: list[str], first_line: int = 1) -> Cells:
    """Split `body`, which has no header, into `columns`. Empty rows are left out."""
    blank_lines: list[int] = []
    ragged: list[pyarrow.csv.InvalidRow] = []

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(f" \t{separator}"):
            ragged.append(row)
            return "error"
        blank_lines.append(row.number - 1)
        return "skip"

    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body.encode() or b"\n"),
            # Arrow numbers the rows only when it reads on one thread.
            pyarrow.csv.ReadOptions(column_names=columns, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(columns, pa.string())),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise InputError(f"{path} is not a table: {error}") from error
        row = ragged[0]
        raise InputError(
            f"{path}, line {first_line + row.number - 1}: expected {len(columns)} fields but found "
            f"{row.actual_columns}. Is the file cut short or damaged?"
        ) from error
    frame = table.to_pandas(types_mapper={pa.string(): pd.StringDtype("pyarrow")}.get)
    frame.index = first_line + np.delete(np.arange(len(frame) + len(blank_lines)), blank_lines)
    frame = frame.apply(lambda column: column.str.strip())
    return Cells(path, frame.mask(frame == "").dropna(how="all"))
