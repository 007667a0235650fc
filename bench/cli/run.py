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
    seeds: Annotated[int, Option(metavar="N", help="Repeat with the seeds 0 to N-1.")] = 1,
    label: options.Label = "",
    untuned: options.Untuned = False,
    force: Annotated[bool, Option("--force", help="Run again even if a result is stored.")] = False,
    out: options.Out = Path("results"),
    as_json: options.Json = False,
) -> None:
    """Train and score models, and print their leaderboards."""
    from bench.cli.output import show_sheets
    from bench.cli.progress import finish, watch
    from bench.report.console import make_console
    from bench.report.leaderboards import View, leaderboard_sheets
    from bench.report.standings import standings_by_task
    from bench.run.records import plain_fields
    from bench.run.runner import Run
    from bench.run.shipped import has_shipped
    from bench.run.store import Store

    request = ask(models=models or [], all_models=all_models, seeds=seeds, label=label, tuned=not untuned, force=force)
    messages = make_console(stderr=True)
    with closing(resources.open()) as executor:
        with messages.status("Reading the models and the data"):
            run = Run(request, Store(out), executor)
        watch(run, messages)

    if as_json:
        print(json.dumps([plain_fields(result) for result in run.results], indent=2))
    else:
        show_sheets(leaderboard_sheets(standings_by_task(run.boards, run.results), View()), "terminal", None)
        if any(job.contestant.entry.search_path for job in run.jobs) and has_shipped(run.boards.values()):
            messages.print("\nTo compare with poimark's stored rows: python -m bench leaderboard --shipped")
    finish(run, messages)
