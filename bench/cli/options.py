"""Options that several commands share."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from bench.errors import InputError
lazy from bench.data.source import Source


def _in_panel(panel: str, metavar: str | None, text: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=text, rich_help_panel=panel)


_reading = partial(_in_panel, "Reading the data")
DataDir = Annotated[Path | None, _reading("DIR", "Where to look for datasets first: POIMARK_DATA.")]
Columns = Annotated[list[str] | None, _reading("ROLE=NAME", "Name a column: poi=store_no.", "--column")]
Pois = Annotated[Path | None, _reading("FILE", "A table of places, with positions, categories or names.")]
Timezone = Annotated[str | None, _reading("ZONE", "The local time zone, such as Europe/Paris.")]
TimesAre = Annotated[str | None, _reading("local|utc", "What the digits of the times are. Without a zone: local.")]
Dates = Annotated[str | None, _reading("ORDER", "day-first or month-first, if the dates fit both.")]
City = Annotated[str | None, _reading("NAME", "Only this city of Yelp.")]
Bbox = Annotated[str | None, _reading("S,W,N,E", "Only the check-ins in this box, in degrees.")]
FriendsBefore = Annotated[str | None, _reading("DATE", "All friendships were made before this day.")]
Header = Annotated[str | None, _reading("NAMES", "For a file without a header: user,poi,time. - skips a column.")]
Encoding = Annotated[str | None, _reading("NAME", "That of a file which is not Unicode, such as gbk.")]
SkipBroken = Annotated[bool, _reading(None, "Leave out broken rows, however many there are.", "--skip-broken")]

_protocol = partial(_in_panel, "The protocol")
Protocol = Annotated[str, _protocol("NAME|FILE", "A name from `list`, such as published or loo, or a Python file.")]
TargetTime = Annotated[bool, _protocol(None, "In next, let models know the time of the target.", "--target-time")]
MinPoiCheckins = Annotated[
    int | None, _protocol("N", "Training check-ins that put a POI in the catalogue: 5, or 1 if published or given.")
]
Core = Annotated[int | None, _protocol("N", "Keep only users and POIs with N check-ins, repeatedly.")]
Negatives = Annotated[int | None, _protocol("N", "Rank each target among N sampled places, and not among all.")]
Folds = Annotated[int | None, _protocol("N", "The number of test periods of rolling: 5.")]

_machine = partial(_in_panel, "Where it runs")
Device = Annotated[str, _machine("NAME", "auto, cpu, cuda or cuda:N.")]
Jobs = Annotated[int | None, _machine("N", "Run this many at once. By default, up to one for each core.")]
Threads = Annotated[int | None, _machine("N", "Threads for each job: its share here, 1 on a cluster.")]
Scheduler = Annotated[str | None, _machine("ADDRESS", "Run on the workers of this Dask scheduler.")]

Models = Annotated[list[str] | None, Argument(metavar="MODEL", help="Names from `list`, or Python files.")]
AllModels = Annotated[bool, Option("--all", help="Every model, on the tasks it is entered in.")]
Tasks = Annotated[list[str] | None, Option("--task", metavar="TASK", help="next, topk or ctr. Repeatable.")]
Dataset = Annotated[str | None, Option(metavar="NAME|PATH", help="A name from `list` (nyc), or a path.")]
Preset = Annotated[str, Option(metavar="NAME", help="default, or paper for the published sizes and settings.")]
Changes = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a setting in the models that have it."),
]
Label = Annotated[str, Option(metavar="NAME", help="Give these results rows of their own.")]
Shipped = Annotated[bool, Option("--shipped", help="Add poimark's own stored rows, where the queries are the same.")]
Untuned = Annotated[bool, Option("--untuned", help="Leave out the settings that `tune` found.")]
LeakGuard = Annotated[bool, Option(help="Check your own models for leaks. Without it, their rows say so.")]
Out = Annotated[Path, Option(metavar="DIR", help="The results folder.")]
StoredDatasets = Annotated[list[str] | None, Option("--dataset", metavar="NAME", help="Only this dataset.")]
StoredProtocol = Annotated[str | None, Option(metavar="NAME", help="Only this protocol.")]
Format = Annotated[str | None, Option("--format", metavar="NAME", help="terminal, markdown, csv, latex or bibtex.")]
To = Annotated[Path | None, Option(metavar="FILE", help="Write to this file, in the format that its name suggests.")]
Json = Annotated[bool, Option("--json", help="Print JSON, and nothing else, on standard output.")]


def make_source(
    dataset: str | None,
    data_dir: Path | None,
    columns: list[str] | None,
    pois: Path | None,
    timezone: str | None,
    times_are: str | None,
    dates: str | None,
    city: str | None,
    bbox: str | None,
    friends_before: str | None,
    header: str | None,
    encoding: str | None,
    skip_broken: bool,
) -> Source:
    """From the options for reading, as they were typed."""

    named = parse_assignments(columns, "--column takes ROLE=NAME, as in --column poi=store_no")
    roles = {role.lower(): name for role, name in named.items()}
    box = parse_numbers(bbox, "--bbox takes SOUTH,WEST,NORTH,EAST")
    clock = times_are and times_are.lower()
    return Source(
        dataset,
        data_dir,
        roles,
        pois,
        timezone,
        clock,
        dates,
        city,
        box,
        friends_before,
        header or (),
        encoding,
        skip_broken,
    )


def check_one_format(as_json: bool, output_format: str | None, to: Path | None) -> None:
    if as_json and (output_format or to):
        raise InputError("--json prints to standard output, and cannot be combined with --format or --to.")


def parse_changes(assignments: list[str] | None) -> dict[str, str]:
    return parse_assignments(assignments, "--set takes KEY=VALUE, as in --set epochs=10")


def parse_numbers(text: str | None, usage: str) -> list[float] | None:
    try:
        return None if text is None else [float(part) for part in text.split(",")]
    except ValueError as error:
        raise InputError(f"{usage}, not '{text}'.") from error


def parse_assignments(assignments: list[str] | None, usage: str) -> dict[str, str]:
    changes = {}
    for assignment in assignments or []:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"{usage}, not '{assignment}'.")
        changes[key.strip().replace("-", "_")] = value.strip()
    return changes
