"""Sheets for the terminal."""

from rich.console import Console
from rich.text import Text

from bench.report.console import plain_table, print_table, printable
from bench.report.sheet import Column, Line, Sheet


def print_sheet(console: Console, sheet: Sheet) -> None:
    console.print(f"\n{sheet.title}\n", style="bold")
    if sheet.lines:
        ranked = sheet.is_ranked
        titles = [f"{column.group}\n{column.title}" if column.group else column.title for column in sheet.columns]
        table = plain_table(["#"] * ranked + [sheet.subject], titles)
        for line in sheet.lines:
            cells = [_cell(column, line) for column in sheet.columns]
            table.add_row(
                *[line.place] * ranked, printable(line.starred_title), *cells, style="dim" if line.is_aside else ""
            )
        print_table(console, table)
        console.print()
    for text in sheet.absences:
        console.print(text, style="yellow")
    for text in (*sheet.notes, *sheet.legend):
        console.print(text)
    console.print("\n".join(sheet.footer), style="dim")


def _cell(column: Column, line: Line) -> Text:
    text, spread, figure = column.parts(line)
    mark = figure.mark if figure else ""
    # Room for a mark in every cell keeps the digits in line.
    room = any(getattr(cell, "mark", "") for cell in column.cells.values())
    style = "bold" if figure and figure.place == 1 else ""
    return Text.assemble((printable(text), style), f" ±{spread}" * bool(spread), mark or "\N{NO-BREAK SPACE}" * room)
