"""`data`."""

import json
from pathlib import Path
from typing import Annotated, Any

from rich.console import Console
from typer import Argument

from bench.cli import options
from bench.report.console import make_console, plain_table, print_table
lazy from bench.data.datasets import load_dataset
lazy from bench.protocol.registry import choose_protocol
lazy from bench.report.overview import check_usable, survey


def command(
    dataset: Annotated[str, Argument(metavar="NAME|PATH", help="A name from `list`, or a file or folder.")] = "nyc",
    protocol: options.Protocol = "strict",
    min_poi_checkins: options.MinPoiCheckins = None,
    core: options.Core = None,
    negatives: options.Negatives = None,
    folds: options.Folds = None,
    as_json: options.Json = False,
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
    """Show what was read, what each step dropped, the split and the training graph."""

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
    chosen = choose_protocol(protocol, min_poi_checkins, core=core, negatives=negatives, folds=folds)
    facts = survey(load_dataset(source, quietly=True), chosen)
    if as_json:
        print(json.dumps(facts, indent=2))
    else:
        _print_facts(facts, chosen.name)
    check_usable(facts)


def _print_facts(facts: dict[str, Any], protocol: str) -> None:
    console = make_console()
    console.print(f"{facts['dataset']} ({facts['origin']}), {facts['path'] or 'not from a file'}", style="bold")
    console.print(
        "{checkins:,} check-ins, {period[0]} to {period[1]}, by {users:,} users at {pois:,} POIs.\n"
        "{categories:,} categories, {friendships:,} friendships, {without_position:,} check-ins without a "
        "position.".format(**facts)
    )
    if facts["terms"]:
        console.print(f"Terms: {facts['terms']}")
    _print_reading(console, facts)
    shown_split = None
    for name, task in zip(("next", "topk and ctr"), facts["tasks"].values(), strict=True):
        if "error" in task:
            if not all("error" in each for each in facts["tasks"].values()):
                console.print(f"\n{name}: {task['error']}")
            continue
        if task["pipeline"] != shown_split:
            shown_split = task["pipeline"]
            _print_split(console, f"Protocol {protocol}: {shown_split}", facts["checkins"], task)
        _print_targets(console, name, task)


def _print_reading(console: Console, facts: dict[str, Any]) -> None:
    for table, names in facts["columns"].items():
        roles = ", ".join(role if name == role else f"{role} = {name!r}" for role, name in names.items())
        console.print(f"Columns of {Path(table).name}: {roles}.")
    if facts["times"]:
        console.print(f"Times: {facts['times']}.")
    for text in (*(f"Skipped {fault['message']}" for fault in facts["skipped"]), *facts["remarks"]):
        console.print(text, style="yellow")
    console.print("\nCheck-ins by local hour\n", style="bold")
    counts = facts["by_hour"]
    bars = [f"{hour:2} {'#' * round(24 * count / max(counts)):24} {count:9,}" for hour, count in enumerate(counts)]
    console.print("\n".join(f"{morning}    {later}" for morning, later in zip(bars[:12], bars[12:], strict=True)))


def _print_split(console: Console, title: str, checkins: int, task: dict[str, Any]) -> None:
    console.print(f"\n{title}{' (it looks ahead)' if task['looks_ahead'] else ''}\n", style="bold")
    if len(task["folds"]) > 1:
        table = plain_table(["fold", *task["folds"][0]], [])
        for number, periods in enumerate(task["folds"]):
            table.add_row(str(number), *(" to ".join(period) for period in periods.values()))
        print_table(console, table)
        console.print("\nWhat follows is the last fold.\n")
    table = plain_table(["step"], ["dropped", "left"])
    table.add_row("read", "", f"{checkins:,}")
    for step in task["steps"]:
        table.add_row(f"drop {step['name']}", f"{step['dropped']:,}", f"{step['left']:,}")
    print_table(console, table)
    console.print()
    table = plain_table(["part", "from", "to"], ["check-ins", "users"])
    for name, part in task["parts"].items():
        table.add_row(name, *part["period"], f"{part['checkins']:,}", f"{part['users']:,}")
    print_table(console, table)
    console.print(
        "\n{trajectories:,} trajectories. The catalogue has {pois:,} POIs.\n"
        "Training graph: {users:,} users, {pairs:,} user–POI pairs ({pairs_per_user:.1f} a user, density "
        "{density:.2%}), {transitions:,} POI→POI edges, {friendships:,} friendships.".format(**task, **task["graph"])
    )


def _print_targets(console: Console, name: str, task: dict[str, Any]) -> None:
    console.print(f"\n{name}: {task['training_samples']:,} training samples\n", style="bold")
    parts = ("validation", "test")
    table = plain_table([""], list(parts))
    table.add_row("check-ins", *(f"{task['parts'][part]['checkins']:,}" for part in parts))
    for steps in zip(*(task[part]["steps"] for part in parts), strict=True):
        table.add_row(f"less {steps[0]['name']}", *(f"{step['dropped']:,}" for step in steps))
    for title, key in {
        "targets": "targets",
        "of them in the catalogue": "in_catalogue",
        "queries": "queries",
    }.items():
        table.add_row(title, *(f"{task[part][key]:,}" for part in parts))
    table.add_row("users not seen in training", *(f"{task[part]['unseen_users']:.1%}" for part in parts))
    print_table(console, table)
