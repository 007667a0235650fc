"""`leaderboard`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from bench.cli import options
lazy from bench.cli.output import show_tables
lazy from bench.data.registry import expand_groups
lazy from bench.evaluate.metrics import find_metric
lazy from bench.report.leaderboard_tables import leaderboard_tables
lazy from bench.report.overall import overall_rankings, overall_records, overall_table
lazy from bench.report.records import leaderboard_records
lazy from bench.report.stored import stored_leaderboards
lazy from bench.report.view import View
lazy from bench.run.shipped import open_store


def command(
    datasets: Annotated[
        list[str] | None, Option("--dataset", metavar="NAME", help="Only this dataset. Several go side by side.")
    ] = None,
    tasks: options.Tasks = None,
    protocol: options.StoredProtocol = None,
    models: Annotated[list[str] | None, Option("--model", metavar="NAME", help="Only this model. Repeatable.")] = None,
    metrics: Annotated[
        list[str] | None, Option("--metric", metavar="NAME", help="Such as ndcg@7, or FILE.py:NAME. Repeatable.")
    ] = None,
    against: Annotated[str | None, Option(metavar="MODEL", help="Test against this model, not the best.")] = None,
    ours: Annotated[
        str | None, Option(metavar="MODEL", help="In LaTeX, show this row's improvement over the rest.")
    ] = None,
    overall: Annotated[bool, Option("--overall", help="Show mean ranks over the datasets, with a test.")] = False,
    slices: Annotated[bool, Option("--slices", help="Show the first metric by slice.")] = False,
    beyond: Annotated[bool, Option("--beyond", help="Show coverage, popularity, category hits and km.")] = False,
    shipped: options.Shipped = False,
    output_format: options.Format = None,
    to: options.To = None,
    out: options.Out = Path("results"),
    as_json: options.Json = False,
) -> None:
    """Print the leaderboards of stored results. It needs no data, and trains nothing."""

    options.check_one_format(as_json, output_format, to)
    view = View(
        models=models or [],
        metrics=[find_metric(name) for name in metrics or []],
        against=against,
        proposed=ours,
        slices=slices,
        beyond=beyond,
        side_by_side=len(expand_groups(datasets or [])) > 1,
    )
    leaderboards = view.select(stored_leaderboards(open_store(out, shipped), datasets or [], tasks or [], protocol))
    if overall and as_json:
        print(
            json.dumps(
                [row for each in overall_rankings(leaderboards, view) for row in overall_records(each)], indent=2
            )
        )
    elif overall:
        show_tables([overall_table(each) for each in overall_rankings(leaderboards, view)], output_format, to)
    elif as_json:
        print(json.dumps(leaderboard_records(leaderboards, view), indent=2))
    else:
        show_tables(leaderboard_tables(leaderboards, view), output_format, to)
