"""Tables for the terminal."""

from rich.console import Console
from rich.text import Text

from bench.report.console import plain_table, print_table, printable
from bench.report.table import Column, Line, Table

_ROOM_FOR_A_MARK = "\N{NO-BREAK SPACE}"


def show_in_terminal(console: Console, table: Table) -> None:
    console.print(f"\n{table.title}\n", style="bold")
    if table.lines:
        _print_grid(console, table)
    for text in table.absences:
        console.print(text, style="yellow")
    for text in (*table.notes, *table.legend):
        console.print(text)
    console.print("\n".join(table.footer), style="dim")


def _print_grid(console: Console, table: Table) -> None:
    leading = ["#", table.subject] if table.is_ranked else [table.subject]
    titles = [f"{column.group}\n{column.title}" if column.group else column.title for column in table.columns]
    grid = plain_table(leading, titles)
    for line in table.lines:
        place = [line.place] if table.is_ranked else []
        cells = [_cell(column, line) for column in table.columns]
        grid.add_row(*place, printable(line.starred_title), *cells, style="dim" if line.is_aside else "")
    print_table(console, grid)
    console.print()


def _cell(column: Column, line: Line) -> Text:
    text, spread, figure = column.parts(line)
    cell = Text.assemble((printable(text), "bold" if figure and figure.place == 1 else ""))
    if spread:
        cell.append(f" ±{spread}")
    if figure and figure.mark:
        cell.append(figure.mark)
    elif any(getattr(each, "mark", "") for each in column.cells.values()):
        cell.append(_ROOM_FOR_A_MARK)  # It keeps the digits in line.
    return cell
