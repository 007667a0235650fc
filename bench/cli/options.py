"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bench.errors import InputError

Models = Annotated[list[str] | None, Argument(metavar="MODEL", help="Names from `list`, or Python files.")]
AllModels = Annotated[bool, Option("--all", help="Every model, on the tasks it is entered in.")]
Tasks = Annotated[list[str] | None, Option("--task", metavar="TASK", help="next, topk or ctr. Repeatable.")]
Protocol = Annotated[str, Option(metavar="NAME", help="strict, or published to compare with papers.")]
MinPoiCheckins = Annotated[
    int | None,
    Option(metavar="N", help="Training check-ins that put a POI in the catalogue: 5 if strict, 1 if published."),
]
TargetTime = Annotated[bool, Option("--target-time", help="In next, tell models the time of the target.")]
Preset = Annotated[str, Option(metavar="NAME", help="default, or paper for the published sizes and settings.")]
Changes = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a setting in the models that have it."),
]
Device = Annotated[str, Option(metavar="NAME", help="auto, cpu, cuda or cuda:N.")]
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
