"""`compare`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bench.cli import options
lazy from bench.cli.output import show_tables
lazy from bench.evaluate.metrics import find_metric
lazy from bench.report.comparison import compare_rows, comparison_tables
lazy from bench.report.stored import stored_leaderboards
lazy from bench.run.shipped import open_store


def command(
    a: Annotated[str, Argument(metavar="A", help="A stored row, such as hgl or 'hgl (paper)'.")],
    b: Annotated[str, Argument(metavar="B", help="The row to compare it with.")],
    datasets: options.StoredDatasets = None,
    tasks: options.Tasks = None,
    protocol: options.StoredProtocol = None,
    metric: Annotated[str | None, Option(metavar="NAME", help="The task's primary metric by default.")] = None,
    shipped: options.Shipped = False,
    output_format: options.Format = None,
    to: options.To = None,
    out: options.Out = Path("results"),
    as_json: options.Json = False,
) -> None:
    """Show the paired difference of two stored rows, with its interval and p-value, overall and by slice."""

    options.check_one_format(as_json, output_format, to)
    leaderboards = stored_leaderboards(open_store(out, shipped), datasets or [], tasks or [], protocol)
    leaderboards, records = compare_rows(leaderboards, a, b, find_metric(metric) if metric else None)
    if as_json:
        print(json.dumps(records, indent=2))
    else:
        show_tables(comparison_tables(leaderboards, records), output_format, to)
