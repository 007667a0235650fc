"""`tune`."""

import json
from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from bench.cli import options
from bench.cli.invocation import INTERRUPTED, same_command
lazy from bench.cli.progress import watch_tuning
lazy from bench.protocol.registry import choose_protocol
lazy from bench.report.console import make_console
lazy from bench.report.tuning import print_tuning, tuning_record
lazy from bench.run.executors import Resources
lazy from bench.run.request import Request
lazy from bench.run.store import Store
lazy from bench.tune.search import Budget
lazy from bench.tune.tuner import Tuner, check_adoptable


def command(
    models: options.Models = None,
    all_models: options.AllModels = False,
    dataset: options.Dataset = None,
    tasks: options.Tasks = None,
    preset: options.Preset = "default",
    changes: options.Changes = None,
    trials: Annotated[int, Option(metavar="N", help="Trials for each study in all, earlier ones included.")] = 50,
    timeout: Annotated[
        float | None, Option(metavar="SECONDS", help="Start no trial once a study's trials have taken this long.")
    ] = None,
    storage: Annotated[
        str | None, Option(metavar="URL", help="An Optuna database. SQLite in --out by default.")
    ] = None,
    label: Annotated[str, Option(metavar="NAME", help="Only runs with this label will use the result.")] = "",
    adopt: Annotated[bool, Option("--adopt", help="Make the best settings the models' defaults, on all data.")] = False,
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
    """Search models' settings on validation data. `run` then uses the best ones."""

    request = Request(
        models=models or [],
        all_models=all_models,
        source=options.make_source(
            dataset,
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
        preset=preset,
        changes=options.parse_changes(changes),
        label=label,
        leak_guard=leak_guard,
    )
    if adopt:
        check_adoptable(request)
    budget = Budget(trials, timeout)
    messages = make_console(stderr=True)
    interrupted = False
    with closing(Resources(device, jobs, threads, scheduler).open()) as executor:
        with messages.status("Reading the models and the data"):
            tuner = Tuner(request, budget, Store(out), executor, storage)
        try:
            watch_tuning(tuner, messages)
        except KeyboardInterrupt:
            interrupted = True

    if as_json:
        print(json.dumps([tuning_record(state) for state in tuner.states], indent=2))
    else:
        for state in tuner.states:
            print_tuning(make_console(), state)
    if interrupted:
        messages.print(f"\nInterrupted. Finished trials are kept. To resume:\n  {same_command()}")
        raise Exit(INTERRUPTED)
    for file in tuner.adopt() if adopt else []:
        messages.print(f"The best settings are now defaults, in {file}.")
    if any(state.tuning for state in tuner.states):
        messages.print(
            "\nThe best of many validation values is optimistic. `run` now uses these settings, on test data."
        )
        if storage is None:
            messages.print(f"To browse the trials: optuna-dashboard {tuner.storage_url}")
    raise Exit(int(any(state.status == "failed" for state in tuner.states)))
