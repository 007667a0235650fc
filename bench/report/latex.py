"""Sheets as LaTeX, for `booktabs` and `graphicx`."""

import re
from itertools import groupby

from bench.report.table import Column, Line, Table
from bench.report.verdicts import BETTER, TIED, WORSE

_MARKS = {TIED: r"\dagger", BETTER: r"\uparrow", WORSE: r"\downarrow"}


def latex_of(table: Table) -> str:
    """The table, then its methods paragraph."""
    columns = [column for column in table.columns if column.in_latex]
    emphasis = any(getattr(cell, "place", 0) for column in columns for cell in column.cells.values())
    caption = [table.title, *["The best is in bold, and the second underlined."] * emphasis, *table.legend]
    notes = [f"{_escaped(note)}\\par" for note in table.notes]
    methods = re.sub(r" \[@([\w:.-]+)\]|(?:(?! \[@[\w:.-]+\]).)+", _cite_or_escape, table.methods, flags=re.S)
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs,graphicx}.",
            r"\begin{table}[t]",
            r"\centering",
            rf"\caption{{{_escaped(' '.join(caption))}}}",
            r"\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{l{'r' * len(columns)}}}",
            r"\toprule",
            *_group_headings(columns),
            _row([_escaped(title) for title in (table.subject, *(column.title for column in columns))]),
            r"\midrule",
            *(_row([_title(line), *(_cell(column, line) for column in columns)]) for line in table.lines),
            r"\bottomrule",
            r"\end{tabular}}",
            *([r"\par\smallskip{\footnotesize\raggedright", *notes, "}"] if notes else []),
            r"\end{table}",
            *(["", methods] if methods else []),
        ]
    )


def _cite_or_escape(match: re.Match[str]) -> str:
    return rf"~\cite{{{match[1]}}}" if match[1] else _escaped(match[0])


def _escaped(text: str) -> str:
    from pylatexenc.latexencode import unicode_to_latex  # Slow to import, and most tables are not LaTeX.

    return str(unicode_to_latex(re.sub(r"\s+", " ", text), unknown_char_warning=False))


def _row(cells: list[str]) -> str:
    # The braces stop the line break above from reading a leading [ or * as its own.
    return f"{{{cells[0]}}} & {' & '.join(cells[1:])} \\\\"


def _group_headings(columns: list[Column]) -> list[str]:
    cells, rules, first = [""], [], 2
    for group, members in groupby(columns, lambda column: column.group):
        count = len(list(members))
        cells.append(rf"\multicolumn{{{count}}}{{c}}{{{_escaped(group)}}}")
        rules.append(rf"\cmidrule(lr){{{first}-{first + count - 1}}}")
        first += count
    return [_row(cells), " ".join(rules)] if any(column.group for column in columns) else []


def _title(line: Line) -> str:
    title = _escaped(line.starred_title.strip())
    return r"\quad" * line.title.startswith(" ") + rf"\textit{{{title}}}" if line.is_aside else title


def _cell(column: Column, line: Line) -> str:
    text, spread, figure = column.parts(line)
    if figure is None:
        return _escaped(text)
    text = text.replace("-", "$-$")
    text = {1: rf"\textbf{{{text}}}", 2: rf"\underline{{{text}}}"}.get(figure.place, text)
    text += rf"{{\scriptsize$\,\pm${spread}}}" * bool(spread)
    return text + (rf"\rlap{{$^{_MARKS[figure.mark]}$}}" if figure.mark else "")
