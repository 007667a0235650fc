"""`run`."""

import json
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from bench.cli import options
from bench.cli.source import with_source

if TYPE_CHECKING:
    from bench.data.source import Source


@with_source
def command(
    source: "Source",
    models: options.Models = None,
    all_models: options.AllModels = False,
    tasks: options.Tasks = None,
    protocol: options.Protocol = "strict",
    target_time: options.TargetTime = False,
    min_poi_checkins: options.MinPoiCheckins = None,
    seeds: Annotated[int, Option(metavar="N", help="Repeat with the seeds 0 to N-1.")] = 1,
    preset: options.Preset = "default",
    changes: options.Changes = None,
    label: Annotated[str, Option(metavar="NAME", help="Give these results rows of their own.")] = "",
    untuned: options.Untuned = False,
    device: options.Device = "auto",
    jobs: options.Jobs = None,
    threads: options.Threads = None,
    scheduler: options.Scheduler = None,
    force: Annotated[bool, Option("--force", help="Run again even if a result is stored.")] = False,
    out: options.Out = Path("results"),
    as_json: options.Json = False,
) -> None:
    """Train and score models, and print their leaderboards."""
    from bench.cli.output import show_sheets
    from bench.cli.progress import finish, watch
    from bench.protocol.options import Protocol
    from bench.report.console import make_console
    from bench.report.leaderboards import View, leaderboard_sheets
    from bench.report.standings import standings_by_task
    from bench.run.executors import Resources
    from bench.run.records import plain_fields
    from bench.run.request import Request
    from bench.run.runner import Run
    from bench.run.store import Store

    request = Request(
        models=models or [],
        all_models=all_models,
        source=source,
        tasks=tasks or [],
        protocol=Protocol.named(protocol, min_poi_checkins, target_time),
        seeds=seeds,
        preset=preset,
        changes=options.parse_changes(changes),
        label=label,
        tuned=not untuned,
        force=force,
    )
    messages = make_console(stderr=True)
    with closing(Resources(device, jobs, threads, scheduler).open()) as executor:
        with messages.status("Reading the models and the data"):
            run = Run(request, Store(out), executor)
        watch(run, messages)

    if as_json:
        print(json.dumps([plain_fields(result) for result in run.results], indent=2))
    else:
        show_sheets(leaderboard_sheets(standings_by_task(run.boards, run.results), View()), "terminal", None)
    finish(run, messages)
