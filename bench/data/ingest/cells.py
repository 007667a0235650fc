"""Text cells of a table, turned into typed columns. A bad cell is reported with its line."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bench.data.ingest.columns import Header
from bench.data.ingest.layouts import KnownLayout
from bench.data.reading import Fault, Reading
from bench.errors import InputError

MAX_ROWS = 50_000_000
MAX_FIELD_BYTES = 10_000
LINES_SHOWN = 8
_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"


@dataclass
class Cells:
    """Trimmed text by role, missing where blank, indexed by line number."""

    table: str
    frame: pd.DataFrame
    names: Mapping[str, str]
    """Each role's column."""
    faults: list[Fault] = field(default_factory=list)
    header: Header = field(default_factory=lambda: Header.of({}))
    remarks: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._sound = np.ones(len(self.frame), bool)
        self._rows = len(self.frame) + sum(fault.count for fault in self.faults)

    @classmethod
    def gather(cls, table: str, header: Header, blocks: Iterable[Sequence[pa.Array]], first_line: int) -> Cells:
        """From blocks of text columns, in the order of the header's roles. Rows are numbered as they come."""
        names = header.names
        chunks = []
        rows = 0
        for block in blocks:
            if (rows := rows + len(block[0])) > MAX_ROWS:
                raise InputError(f"{table} has over {MAX_ROWS:,} rows, which is the limit. Export a shorter period.")
            chunks.append([_trimmed(column) for column in block])
            for name, column in zip(names.values(), chunks[-1], strict=True):
                if (at := pc.index(pc.greater(pc.binary_length(column), MAX_FIELD_BYTES), True).as_py()) >= 0:
                    raise InputError(
                        f"{table}, near line {first_line + rows - len(column) + at}: a value of '{name}' has over "
                        f"{MAX_FIELD_BYTES:,} bytes, which is the limit. Is a quote left open?"
                    )
        columns = (pa.chunked_array([chunk[at] for chunk in chunks], pa.large_string()) for at in range(len(names)))
        frame = pd.DataFrame(dict(zip(names, map(pd.arrays.ArrowStringArray, columns), strict=True)))
        return cls(table, frame.set_axis(pd.RangeIndex(first_line, first_line + rows)), names, header=header)

    def tidied(self, faults: Sequence[Fault] = ()) -> Cells:
        """Without empty rows and repeats of the header, and with the faults that were found in splitting it."""
        idle = np.ones(len(self.frame), bool)
        for role, name in self.names.items():
            idle &= (self.frame[role] == name.strip()).fillna(True).to_numpy(bool)
        frame = self.frame[~idle] if idle.any() else self.frame
        if self.known and self.known.mend:
            frame = self.known.mend(frame)
        return replace(self, frame=frame, faults=list(faults))

    @property
    def known(self) -> KnownLayout | None:
        return self.header.known

    @property
    def is_sound(self) -> np.ndarray:
        """For each row, whether no fault has been found in it so far."""
        return self._sound

    def leave_unused(self, role: str) -> None:
        """For a column that has a role's name, but turns out to hold something else."""
        self.names = {each: name for each, name in self.names.items() if each != role}
        self.frame = self.frame.drop(columns=role, errors="ignore")

    def __contains__(self, role: str) -> bool:
        return role in self.frame

    def reject(self, bad: pd.Series | np.ndarray, role: str, problem: str) -> None:
        """Mark the rows where `bad` holds as broken. A row is reported for its first fault only."""
        rows = np.flatnonzero(np.asarray(bad) & self._sound)
        if len(rows):
            self._sound[rows] = False
            value = self.frame[role].iloc[rows[0]]
            lines = self.frame.index[rows[:LINES_SHOWN]].tolist()
            shown = "" if pd.isna(value) else f" {value[:60]!r}"
            self.faults.append(Fault(self.table, lines, len(rows), f"{role}{shown} {problem}"))

    def settle(self, reading: Reading, skips_broken: bool = False) -> np.ndarray:
        """Which rows are sound. A few broken ones are skipped, and many stop the run unless the user has said so."""
        broken = sum(fault.count for fault in self.faults)
        are_few = broken <= max(self._rows // 100, min(10, self._rows // 10))
        if not are_few and not (skips_broken and broken < self._rows):
            worst = max(self.faults, key=lambda fault: fault.count)
            advice = " To leave them out all the same, give --skip-broken." if broken < self._rows else ""
            raise InputError(
                f"{worst} With {broken:,} of {self._rows:,} rows broken, there are too many to skip.{advice}"
            )
        reading.skipped += self.faults
        reading.remarks += self.remarks
        reading.columns[self.table] = dict(self.names)
        used = {*self.names.values(), "-"}
        reading.unused[self.table] = [name.strip() for name in self.header.columns if name.strip() and name not in used]
        if self.known:
            reading.layouts[self.table] = self.known.name
        return self._sound

    def text(self, role: str) -> pd.Series:
        """A column that no row may leave blank."""
        self.reject(self.frame[role].isna(), role, "is empty")
        return self.frame[role]

    def ids(self, role: str) -> pd.Series:
        """Text, as a categorical."""
        ids = as_ids(self.text(role))
        names = ids.cat.categories.to_series()
        for pattern, problem in {
            r"(?s).*[\r\n].*": "has a line break in it. Is a quote left open?",
            r"\d[.,]\d+E\+\d\d": "is a long number that a spreadsheet has rounded. Export the column as text",
        }.items():
            self.reject(np.append(matches(names, pattern), False)[ids.cat.codes], role, problem)
        return ids

    def numbers(self, role: str) -> pd.Series:
        """A column of numbers, with a decimal point or comma. Blank, "NaN", "n/a", "null" and a dash are NaN."""
        text = in_ascii_digits(self.frame[role]).str.replace(",", ".", regex=False).str.replace("−", "-", regex=False)
        odd = ~matches(text, _NUMBER) & text.notna()
        if odd.any():
            self.reject(odd & ~matches(text, r"(?i)nan|#?n/?a|null|none|\\N|[-–—]"), role, "is not a number")
            text = text.mask(odd)
        return pd.Series(pa.array(text).cast(pa.float64()).to_numpy(zero_copy_only=False), text.index)

    def ratings(self) -> np.ndarray:
        """Numbers, written as 4, "4,5", "4/5", "4 stars" or "★★★★". Anything else is no rating, and breaks no row."""
        codes, distinct = pd.factorize(self.frame["rating"])
        text = pd.Series(list(distinct), dtype=object).str.normalize("NFKC").str.casefold()
        number = text.str.replace("−", "-").str.replace(",", ".").str.extract(r"^([-+]?\d{1,3}(?:\.\d+)?)(?!\d)")[0]
        stars = text.str.count("[★⭐]").where(lambda count: count > 0)
        values = number.astype(float).fillna(stars).fillna(text.map({"true": 1.0, "false": 0.0}))
        return np.append(values.to_numpy(float), np.nan)[codes]


def matches(text: pd.Series, pattern: str) -> pd.Series:
    """Which cells are wholly of this pattern."""
    found = pc.match_substring_regex(pa.array(text, pa.large_string()), f"^(?:{pattern})$").fill_null(False)
    return pd.Series(found.to_numpy(zero_copy_only=False), text.index)


def in_ascii_digits(text: pd.Series) -> pd.Series:
    """Full-width digits and odd spaces, as their plain forms."""
    return text if pc.all(pc.string_is_ascii(pa.array(text))).as_py() is not False else text.str.normalize("NFKC")


def categorical(text: pd.Series) -> pd.Series:
    return pd.Series(pd.Categorical.from_codes(*pd.factorize(text)), text.index)


def as_ids(text: pd.Series) -> pd.Series:
    """A categorical. Whole numbers lose the `.0` of an export as floats, also where only some rows have it."""
    ids = categorical(text)
    names = ids.cat.categories.to_series()
    is_float = matches(names, r"\d+\.0")
    if not is_float.any() or (matches(names, r"\d+\.\d+") & ~is_float).any():
        return ids
    whole = names.mask(is_float, names.str[:-2])
    if not (matches(whole, r"\d+").all() or whole.duplicated().any()):
        return ids
    return pd.Series(categorical(whole).array.take(ids.cat.codes, allow_fill=True), text.index)


def _trimmed(column: pa.Array) -> pa.Array:
    text = pc.utf8_trim_whitespace(column.cast(pa.large_string()))
    return pc.if_else(pc.equal(text, ""), None, text)
