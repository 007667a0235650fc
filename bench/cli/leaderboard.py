"""`leaderboard`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from bench.cli import options


def command(
    dataset: Annotated[str | None, Option(metavar="NAME", help="Only this dataset.")] = None,
    tasks: options.Tasks = None,
    protocol: Annotated[str | None, Option(metavar="NAME", help="Only this protocol.")] = None,
    out: options.Out = Path("results"),
    as_json: options.Json = False,
) -> None:
    """Print the leaderboards of stored results. It needs no data, and trains nothing."""
    from bench.report.console import make_console
    from bench.report.records import standings_records
    from bench.report.standings import stored_standings
    from bench.report.terminal import print_standings
    from bench.run.store import Store

    tables = stored_standings(Store(out), dataset, tasks or [], protocol)
    if as_json:
        print(json.dumps(standings_records(tables), indent=2))
        return
    for standings in tables:
        print_standings(make_console(), standings)
