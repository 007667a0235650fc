"""`report`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from bench.cli import options
lazy from bench import api


def command(
    datasets: options.StoredDatasets = None,
    tasks: options.Tasks = None,
    protocol: options.StoredProtocol = None,
    shipped: options.Shipped = False,
    to: Annotated[Path | None, Option(metavar="FILE", help="The page: report.html in the results folder.")] = None,
    out: options.Out = Path("results"),
    as_json: options.Json = False,
) -> None:
    """Write one HTML page of the stored results, and its figures as PDF and PNG."""

    paths = api.report(dataset=datasets, tasks=tasks or [], protocol=protocol, shipped=shipped, to=to, out=out)
    words = "Wrote {page}, and its figures in {figures}.".format(**paths)
    print(json.dumps({name: str(path) for name, path in paths.items()}) if as_json else words)
