"""`ablate` and `sweep`."""

import json
from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option, Typer

from bench.cli import options
from bench.cli.repeats import CommandWithoutRepeats
from bench.errors import InputError
lazy from bench.cli.output import check_format, show_tables
lazy from bench.cli.progress import finish, watch
lazy from bench.protocol.registry import choose_protocol
lazy from bench.report.console import make_console
lazy from bench.report.figures.studies import study_plot
lazy from bench.report.leaderboard import leaderboards_of
lazy from bench.report.studies import study_records, study_tables
lazy from bench.run.executors import Resources
lazy from bench.run.request import Request
lazy from bench.run.store import Store
lazy from bench.study.studies import plan_ablation, plan_sweep


def _command(
    context: Context,
    model: Annotated[str, Argument(metavar="MODEL", help="A name from `list`, or a Python file.")],
    grid: Annotated[
        list[str] | None, Argument(metavar="KEY=V1,V2…", help="For `sweep`: one or two settings, or a declared sweep.")
    ] = None,
    dataset: options.Dataset = None,
    tasks: options.Tasks = None,
    preset: options.Preset = "default",
    changes: options.Changes = None,
    seeds: Annotated[int | None, Option(metavar="N", help="3 for `ablate`, and 1 for `sweep`.")] = None,
    untuned: options.Untuned = False,
    leak_guard: options.LeakGuard = True,
    output_format: options.Format = None,
    to: options.To = None,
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
    is_sweep = context.info_name == "sweep"
    store = Store(out)
    messages = make_console(stderr=True)
    options.check_one_format(as_json, output_format, to)
    check_format(output_format, to)
    if grid and not is_sweep:
        raise InputError(f"ablate takes one model and no more words, but got '{grid[0]}'.")
    request = Request(
        models=[model],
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
        seeds=(1 if is_sweep else 3) if seeds is None else seeds,
        tuned=not untuned,
        leak_guard=leak_guard,
    )
    with closing(Resources(device, jobs, threads, scheduler).open()) as executor:
        with messages.status("Reading the model and the data"):
            study, request = plan_sweep(request, store, grid or []) if is_sweep else plan_ablation(request, store)
            run = study.start(request, store, executor)
        watch(run, messages, on_validation=is_sweep)
    leaderboards = leaderboards_of([run])
    if as_json:
        print(json.dumps([record for each in leaderboards for record in study_records(study, each)], indent=2))
    else:
        show_tables(study_tables(study, leaderboards), output_format, to)
    for plot in (study_plot(study, each) for each in leaderboards if each.rows):
        plot.save(store.figures_folder)
        messages.print(f"Drew {store.figures_folder / plot.file_name}.png and .pdf.")
    finish([run], messages)


def add_to(app: Typer) -> None:
    app.command(
        "ablate", cls=CommandWithoutRepeats, help="Test the variants that a model declares against the full model."
    )(_command)
    app.command(
        "sweep",
        cls=CommandWithoutRepeats,
        help="Vary one setting for a curve, or two for a heat map, on validation data.",
    )(_command)
