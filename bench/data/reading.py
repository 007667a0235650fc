"""What was understood of the input, and what had to be left out."""

from dataclasses import dataclass, field

import pandas as pd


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
