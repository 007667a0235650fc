"""`check`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from bench.cli import options
from bench.report.console import make_console, plain_table, print_table
lazy from bench.check.baseline import Scope
lazy from bench.check.checking import Check, NewRows
lazy from bench.check.outcome import Outcome
lazy from bench.cli.progress import follow
lazy from bench.run.executors import Resources


def command(
    models: options.Models = None,
    dataset: Annotated[str, Option(metavar="NAME|PATH", help="A name from `list`, or a path.")] = "demo",
    baseline: Annotated[Path | None, Option(metavar="DIR", help="Stored results: by default the shipped ones.")] = None,
    update: Annotated[bool, Option("--update", help="Store new results, instead of comparing.")] = False,
    tables_only: Annotated[bool, Option("--tables-only", help="Train nothing, and read no data.")] = False,
    all_models: options.AllModels = False,
    tasks: options.Tasks = None,
    protocol: options.StoredProtocol = None,
    seeds: Annotated[int | None, Option(metavar="N", help="1 to compare, and 3 for new rows.")] = None,
    target_time: options.TargetTime = False,
    min_poi_checkins: options.MinPoiCheckins = None,
    preset: options.Preset = "default",
    changes: options.Changes = None,
    label: options.Label = "",
    as_json: options.Json = False,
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
    """Recompute the stored tables, train the models again, and fail if either has moved."""

    source = options.make_source(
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
    )
    rows = NewRows(target_time, min_poi_checkins, preset, options.parse_changes(changes), label, core, negatives, folds)
    scope = Scope(source, models or [], tasks or [], protocol)
    check = Check(scope, rows, baseline, seeds, update=update, tables_only=tables_only, all_models=all_models)
    outcomes = check.execute(
        Resources(device, jobs, threads, scheduler), lambda run: follow(run, make_console(stderr=True))
    )
    if as_json:
        print(json.dumps([each.record() for each in outcomes], indent=2))
    else:
        _print_outcomes(outcomes, update)
    raise Exit(int(not all(each.passed for each in outcomes)))


def _print_outcomes(outcomes: list[Outcome], updated: bool) -> None:
    console = make_console()
    failed = sum(not each.passed for each in outcomes)
    table = plain_table(["", "board", "what", "metric"], ["stored", "now", "change", "tolerance"])
    for each in (each for each in outcomes if each.status != "same"):
        figures = [""] * 4
        if each.stored is not None and each.now is not None:
            figures = [
                f"{each.stored:.4f}",
                f"{each.now:.4f}",
                f"{each.now - each.stored:+.4f}",
                f"±{each.tolerance:.4f}",
            ]
        table.add_row(
            each.status, each.test_set, each.subject, each.metric, *figures, style="" if each.passed else "red"
        )
    if table.rows:
        print_table(console, table)
        console.print()
    for each in (each for each in outcomes if each.detail):
        console.print(f"{', '.join(filter(None, [each.subject, each.test_set]))}: {each.detail}")
    same, moved = (sum(each.status in group for each in outcomes) for group in (["same"], ["within noise", "better"]))
    if updated:
        console.print(
            "The other rows are stored." if failed else "The baseline and its tables are stored.", style="bold"
        )
    else:
        verdict = "The check fails. If the change is meant, store it with --update." if failed else "The check passes."
        console.print(f"{same} unchanged, {moved} moved within bounds, {failed} out of bounds. {verdict}", style="bold")
