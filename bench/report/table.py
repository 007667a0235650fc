"""A table with its words, ready for any format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

BLANK = "–"


@dataclass(frozen=True)
class Figure:
    value: float
    spread: float | None = None
    """The standard deviation over seeds."""
    interval: tuple[float, float] | None = None
    p: float | None = None
    """Against the column's reference, adjusted for the whole column."""
    place: int = 0
    """1 for the best of its column, 2 for the second."""
    mark: str = ""


@dataclass(frozen=True)
class Column:
    title: str
    cells: Mapping[str, Figure | str]
    """By the key of their line."""
    digits: int = 4
    group: str = ""
    """A heading that it shares with its neighbours."""
    in_latex: bool = True
    in_csv: bool = True
    paper_title: str = ""
    """The title for LaTeX, if that differs."""

    @property
    def full_title(self) -> str:
        return f"{self.group} {self.title}".strip()

    def parts(self, line: Line) -> tuple[str, str, Figure | None]:
        """A cell's text, that of its spread, and its figure."""
        cell = self.cells.get(line.key, "" if line.is_aside else BLANK)
        if isinstance(cell, str):
            return cell, "", None
        spread = "" if cell.spread is None else f"{cell.spread:.{self.digits}f}"
        return f"{cell.value:,.{self.digits}f}", spread, cell


@dataclass(frozen=True)
class Line:
    key: str
    title: str
    place: str = ""
    note: str = ""
    is_aside: bool = False
    """A figure to compare with, such as a ceiling, and no model."""
    paper_title: str = ""
    """The title for LaTeX, if that differs."""

    @property
    def starred_title(self) -> str:
        return f"{self.title}*" if self.note else self.title


@dataclass(frozen=True)
class Improvement:
    """The last row of a paper's table: how far one model is ahead of the best of its baselines."""

    subject: str
    """The key of that model's line."""
    shares: Mapping[str, float]
    """By the full title of each column. A negative one means that a baseline is better."""


@dataclass(frozen=True)
class Table:
    title: str
    subject: str
    """What the lines are."""
    lines: Sequence[Line]
    columns: Sequence[Column]
    identity: Mapping[str, str] = field(default_factory=dict)
    """What tells its lines from those of other tables, in one CSV file."""
    absences: Sequence[str] = ()
    legend: Sequence[str] = ()
    """How to read the figures and marks."""
    footer: Sequence[str] = ()
    methods: str = ""
    """A paragraph for a paper. `[@key]` cites."""
    references: Mapping[str, str] = field(default_factory=dict)
    """BibTeX entries by key."""
    improvement: Improvement | None = None
    paper_title: str = ""
    """The title for LaTeX, if that differs."""

    @property
    def is_ranked(self) -> bool:
        return any(line.place for line in self.lines)

    @property
    def notes(self) -> list[str]:
        return [f"* {line.title}: {line.note}." for line in self.lines if line.note]


def interval_text(interval: tuple[float, float], digits: int = 4) -> str:
    return " to ".join(f"{end:.{digits}f}" for end in interval)


def p_text(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"
