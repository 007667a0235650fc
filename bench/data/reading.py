"""What was understood of the input, and what had to be left out."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

_COLUMNS_SHOWN = 30


@dataclass(frozen=True)
class Fault:
    """Rows that are broken in the same way."""

    table: str
    lines: list[int]
    """The first few."""
    count: int
    problem: str
    """That of the first."""

    def __str__(self) -> str:
        others = [str(line) for line in self.lines[1:]]
        if self.count > len(self.lines):
            others.append("…")
        more = f" ({self.count:,} rows are like it: also lines {', '.join(others)})" if self.count > 1 else ""
        return f"{self.table}, line {self.lines[0]}: {self.problem}{more}."


@dataclass
class Reading:
    columns: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each table, the column of each role."""
    unused: dict[str, list[str]] = field(default_factory=dict)
    """For each table, its columns that have no role."""
    layouts: dict[str, str] = field(default_factory=dict)
    """For each table in a known layout, its name."""
    times: str = ""
    """How the times were read."""
    date_order: str | None = None
    """What the dates turned out to be, if they are written in numbers with the year last."""
    skipped: list[Fault] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    """What every command says, since the user may have meant something else."""
    unknown_part: str = ""
    """A sentence on the first row whose split is not understood. Only a protocol that uses the split minds."""
    places: pd.DataFrame | None = field(default=None, compare=False, repr=False)
    """The table of places, if there was one, with those that have no check-ins."""

    def on_columns(self) -> list[str]:
        """Sentences that say which layouts were recognised, and which columns were not used."""
        sentences = []
        for table, unused in self.unused.items():
            name = Path(table).name
            if table in self.layouts:
                sentences.append(f"{name} was read in a known layout ({self.layouts[table]}).")
            if unused:
                shown = [repr(column[:40]) for column in unused[:_COLUMNS_SHOWN]]
                if len(unused) > _COLUMNS_SHOWN:
                    shown.append(f"and {len(unused) - _COLUMNS_SHOWN:,} more")
                sentences.append(f"Columns of {name} that were not used: {', '.join(shown)}.")
        return sentences
