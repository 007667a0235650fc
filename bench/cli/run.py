"""`run`."""

import json
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from bench.cli import options
from bench.cli.groups import Ask, with_request, with_resources

if TYPE_CHECKING:
    from bench.run.executors import Resources


@with_resources
@with_request
def command(
    ask: Ask,
    resources: "Resources",
    models: options.Models = None,
    all_models: options.AllModels = False,
    dataset: Annotated[
        list[str] | None, Option(metavar="NAME|PATH", help="A name from `list` (nyc), or a path. Repeatable.")
    ] = None,
    seeds: Annotated[int, Option(metavar="N", help="Repeat with the seeds 0 to N-1.")] = 1,
    label: options.Label = "",
    untuned: options.Untuned = False,
    force: Annotated[bool, Option("--force", help="Run again even if a result is stored.")] = False,
    leak_guard: options.LeakGuard = True,
    out: options.Out = Path("results"),
    as_json: options.Json = False,
) -> None:
    """Train and score models, and print their leaderboards."""
    from bench.cli.output import show_tables
    from bench.cli.progress import finish, watch
    from bench.report.console import make_console
    from bench.report.leaderboard import leaderboards_by_task
    from bench.report.leaderboard_tables import View, leaderboard_tables
    from bench.run.records import plain_fields
    from bench.run.runner import Run
    from bench.run.shipped import has_shipped
    from bench.run.store import Store

    choices = {"seeds": seeds, "label": label, "tuned": not untuned, "force": force, "leak_guard": leak_guard}
    request = ask(models=models or [], all_models=all_models, **choices)
    messages, store = make_console(stderr=True), Store(out)
    with closing(resources.open()) as executor:
        with messages.status("Reading the models and the data"):
            runs = [Run(each, store, executor) for each in request.on_each(dataset or [])]
        for run in runs:
            watch(run, messages)
            if run.pending:
                break

    if as_json:
        print(json.dumps([plain_fields(result) for run in runs for result in run.results], indent=2))
    else:
        leaderboards = [leaderboard for run in runs for leaderboard in leaderboards_by_task(run.test_sets, run.results)]
        show_tables(leaderboard_tables(leaderboards, View()), "terminal", None)
        if any(job.resolved.source for job in runs[0].jobs) and has_shipped([each.test_set for each in leaderboards]):
            messages.print("\nTo compare with poimark's stored rows: python -m bench leaderboard --shipped")
    finish(runs, messages)
