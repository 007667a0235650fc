"""Tables as LaTeX, for `booktabs` and `graphicx`, with the names that papers print."""

import re
from itertools import groupby

lazy from pylatexenc.latexencode import unicode_to_latex

from bench.report.table import Column, Line, Table
from bench.report.verdicts import BETTER, TIED, WORSE

_MARKS = {TIED: r"\dagger", BETTER: r"\uparrow", WORSE: r"\downarrow"}


def latex_of(table: Table) -> str:
    """The table, then its methods paragraph."""
    columns = [column for column in table.columns if column.in_latex]
    titles = [table.subject.capitalize(), *(column.paper_title or column.title for column in columns)]
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}.",
        r"\begin{table}[t]",
        r"\centering",
        rf"\caption{{{_escaped(_caption(table, columns))}}}",
        r"\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{''.join(_alignment(column, table) for column in columns)}}}",
        r"\toprule",
        *_group_headings(columns),
        _row([_escaped(title) for title in titles]),
        r"\midrule",
        *(_row([_title(line), *(_cell(column, line) for column in columns)]) for line in table.lines),
        *_improvement_row(table, columns),
        r"\bottomrule",
        r"\end{tabular}}",
        *_notes(table),
        r"\end{table}",
    ]
    if table.methods:
        citation_or_text = r" \[@([\w:.-]+)\]|(?:(?! \[@[\w:.-]+\]).)+"
        lines += ["", re.sub(citation_or_text, _cite_or_escape, table.methods, flags=re.S)]
    return "\n".join(lines)


def _caption(table: Table, columns: list[Column]) -> str:
    sentences = [table.paper_title or table.title]
    if any(getattr(cell, "place", 0) for column in columns for cell in column.cells.values()):
        sentences.append("The best is in bold, and the second underlined.")
    sentences += table.legend
    if table.improvement:
        (line,) = (line for line in table.lines if line.key == table.improvement.subject)
        sentences.append(f"Improvement: that of {_name(line)} over the best baseline in each column.")
    return " ".join(sentences)


def _improvement_row(table: Table, columns: list[Column]) -> list[str]:
    if table.improvement is None:
        return []
    shares = [table.improvement.shares.get(column.full_title) for column in columns]
    cells = ["" if share is None else rf"${100 * share:+.1f}\%$" for share in shares]
    return [r"\midrule", _row([r"\textit{Improvement}", *cells])]


def _notes(table: Table) -> list[str]:
    notes = [_escaped(f"* {_name(line)}: {line.note}.") + r"\par" for line in table.lines if line.note]
    return [r"\par\smallskip{\footnotesize\raggedright", *notes, "}"] if notes else []


def _cite_or_escape(match: re.Match[str]) -> str:
    return rf"~\cite{{{match[1]}}}" if match[1] else _escaped(match[0])


def _escaped(text: str) -> str:
    return str(unicode_to_latex(re.sub(r"\s+", " ", text), unknown_char_warning=False))


def _row(cells: list[str]) -> str:
    # The braces stop the line break above from reading a leading [ or * as its own.
    return f"{{{cells[0]}}} & {' & '.join(cells[1:])} \\\\"


def _alignment(column: Column, table: Table) -> str:
    """Only some figures have a spread after them, so the digits of such a column line up on the left."""
    return "l" if any(_spread(column, line) for line in table.lines) else "r"


def _group_headings(columns: list[Column]) -> list[str]:
    if not any(column.group for column in columns):
        return []
    cells = [""]
    rules = []
    first = 2
    for group, members in groupby(columns, lambda column: column.group):
        count = len(list(members))
        cells.append(rf"\multicolumn{{{count}}}{{c}}{{{_escaped(group)}}}")
        rules.append(rf"\cmidrule(lr){{{first}-{first + count - 1}}}")
        first += count
    return [_row(cells), " ".join(rules)]


def _name(line: Line) -> str:
    return line.paper_title or line.title.strip()


def _title(line: Line) -> str:
    title = _escaped(f"{_name(line)}*" if line.note else _name(line))
    if not line.is_aside:
        return title
    indent = r"\quad" if line.title.startswith(" ") else ""
    return rf"{indent}\textit{{{title}}}"


def _spread(column: Column, line: Line) -> str:
    """A model without randomness has none to show."""
    _, spread, _ = column.parts(line)
    return spread if spread.strip("0.") else ""


def _cell(column: Column, line: Line) -> str:
    text, _, figure = column.parts(line)
    if figure is None:
        return _escaped(text)
    text = text.replace("-", "$-$")
    if figure.place == 1:
        text = rf"\textbf{{{text}}}"
    elif figure.place == 2:
        text = rf"\underline{{{text}}}"
    if spread := _spread(column, line):
        text += rf"{{\scriptsize$\,\pm${spread}}}"
    if figure.mark:
        text += rf"\rlap{{$^{_MARKS[figure.mark]}$}}"
    return text
