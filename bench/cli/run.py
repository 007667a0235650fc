"""`run`."""

import json
import sys
from contextlib import closing, nullcontext, redirect_stdout
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bench.cli import options
lazy from bench.cli.output import show_tables
lazy from bench.cli.progress import finish, watch
lazy from bench.protocol.registry import choose_protocol
lazy from bench.report.console import make_console
lazy from bench.report.leaderboard import leaderboards_of
lazy from bench.report.leaderboard_tables import leaderboard_tables
lazy from bench.report.view import View
lazy from bench.run.executors import Resources
lazy from bench.run.experiment import expand
lazy from bench.run.records import plain_fields
lazy from bench.run.request import Request
lazy from bench.run.runner import prepare_runs
lazy from bench.run.shipped import has_shipped
lazy from bench.run.store import Store


def command(
    models: Annotated[
        list[str] | None,
        Argument(metavar="MODEL", help="Names from `list`, Python files, or one experiment's TOML file."),
    ] = None,
    all_models: options.AllModels = False,
    datasets: Annotated[
        list[str] | None,
        Option("--dataset", metavar="NAME|PATH", help="A name from `list` (nyc), or a path. Repeatable."),
    ] = None,
    tasks: options.Tasks = None,
    seeds: Annotated[int, Option(metavar="N", help="Repeat with the seeds 0 to N-1.")] = 1,
    preset: options.Preset = "default",
    changes: options.Changes = None,
    label: options.Label = "",
    untuned: options.Untuned = False,
    save_top: Annotated[
        int | None, Option(metavar="K", help="Keep each query's best K places, with their ids.")
    ] = None,
    debug: Annotated[
        bool, Option("--debug", help="Run in this process, so that breakpoint() works. It stores nothing.")
    ] = False,
    force: Annotated[bool, Option("--force", help="Run again even if a result is stored.")] = False,
    leak_guard: options.LeakGuard = True,
    out: options.Out = Path("results"),
    as_json: options.Json = False,
    protocol: options.Protocol = "strict",
    target_time: options.TargetTime = False,
    min_poi_checkins: options.MinPoiCheckins = None,
    core: options.Core = None,
    negatives: options.Negatives = None,
    folds: options.Folds = None,
    device: options.Device = "auto",
    jobs: options.Jobs = None,
    threads: options.Threads = None,
    scheduler: options.Scheduler = None,
    data_dir: options.DataDir = None,
    columns: options.Columns = None,
    pois: options.Pois = None,
    timezone: options.Timezone = None,
    times_are: options.TimesAre = None,
    dates: options.Dates = None,
    city: options.City = None,
    bbox: options.Bbox = None,
    friends_before: options.FriendsBefore = None,
    header: options.Header = None,
    encoding: options.Encoding = None,
    skip_broken: options.SkipBroken = False,
) -> None:
    """Train and score models, and print their leaderboards."""

    request = Request(
        models=models or [],
        all_models=all_models,
        source=options.make_source(
            None,
            data_dir,
            columns,
            pois,
            timezone,
            times_are,
            dates,
            city,
            bbox,
            friends_before,
            header,
            encoding,
            skip_broken,
        ),
        tasks=tasks or [],
        protocol=choose_protocol(protocol, min_poi_checkins, target_time, core, negatives, folds),
        seeds=seeds,
        preset=preset,
        changes=options.parse_changes(changes),
        label=label,
        tuned=not untuned,
        save_top=save_top,
        debug=debug,
        force=force,
        leak_guard=leak_guard,
    )
    requests = expand(request, datasets or [])
    messages = make_console(stderr=True)
    # A model that runs in this process must not print into the JSON, nor have a spinner drawn over its debugger.
    quiet = redirect_stdout(sys.stderr) if as_json else nullcontext()
    with quiet, closing(Resources(device, jobs, threads, scheduler, debug).open()) as executor:
        with nullcontext() if debug else messages.status("Reading the models and the data"):
            runs = prepare_runs(requests, Store(out), executor)
        for run in runs:
            watch(run, messages)
            if run.pending:
                break  # It was interrupted.

    if as_json:
        print(json.dumps([plain_fields(result) for run in runs for result in run.results], indent=2))
    else:
        leaderboards = leaderboards_of(runs)
        show_tables(leaderboard_tables(leaderboards, View()), "terminal", None)
        has_own_model = any(job.model.spec.source for job in runs[0].jobs)
        if has_own_model and not debug and has_shipped([each.test_set for each in leaderboards]):
            messages.print("\nTo compare with poimark's stored rows: python -m bench leaderboard --shipped")
        if len({each.test_set.data_digest for each in leaderboards}) > 1 and not debug:
            messages.print("\nFor mean ranks over the datasets: python -m bench leaderboard --overall")
    finish(runs, messages)
