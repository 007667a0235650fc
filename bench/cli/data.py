"""`data`."""

import json
from typing import Annotated, Any

from rich.console import Console
from typer import Argument

from bench.cli import options
from bench.report.console import make_console, plain_table, print_table


def command(
    dataset: Annotated[str, Argument(metavar="NAME|PATH", help="nyc, tky, demo, or a file or folder.")] = "nyc",
    protocol: options.Protocol = "strict",
    min_poi_checkins: options.MinPoiCheckins = None,
    data_dir: options.DataDir = None,
    as_json: options.Json = False,
) -> None:
    """Show what was read, what each step dropped, the split and the training graph."""
    from bench.data.datasets import load_dataset
    from bench.protocol.options import Protocol
    from bench.report.overview import survey

    chosen = Protocol.named(protocol, min_poi_checkins)
    facts = survey(load_dataset(dataset, data_dir), chosen)
    if as_json:
        print(json.dumps(facts, indent=2))
        return
    console = make_console()
    console.print(f"{facts['dataset']} ({facts['origin']}), {facts['path'] or 'built in'}", style="bold")
    console.print(
        "{checkins:,} check-ins, {period[0]} to {period[1]}, by {users:,} users at {pois:,} POIs.\n"
        "{categories:,} categories, {friendships:,} friendships, {without_position:,} check-ins without a "
        "position.".format(**facts)
    )
    shown_split = None
    for name, task in zip(("next", "topk and ctr"), facts["tasks"].values(), strict=True):
        if "error" in task:
            console.print(f"\n{name}: {task['error']}")
            continue
        if task["pipeline"] != shown_split:
            shown_split = task["pipeline"]
            _print_split(console, f"Protocol {protocol}: {shown_split}", facts["checkins"], task)
        _print_targets(console, name, task)


def _print_split(console: Console, title: str, checkins: int, task: dict[str, Any]) -> None:
    console.print(f"\n{title}\n", style="bold")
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
    print_table(console, table)
