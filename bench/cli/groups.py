"""Groups of options that reach a command as one argument."""

import inspect
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

from typer import Option

from bench.cli import options

if TYPE_CHECKING:
    from bench.data.source import Source
    from bench.run.executors import Resources
    from bench.run.request import Request

_READING = "Reading the data"
Ask: TypeAlias = "Callable[..., Request]"
"""Makes a `Request` of the shared options, and of the fields that it is given."""


def _with_group(argument: str, build: Callable[..., Any], command: Callable[..., Any]) -> Callable[..., Any]:
    """Replace a command's parameter by those of `build`. The command may declare one of them itself."""
    own, group = (inspect.signature(each).parameters for each in (command, build))

    @wraps(command)
    def expanded(**values: Any) -> Any:
        built = build(**{name: values[name] for name in group})
        return command(**{name: built if name == argument else values[name] for name in own})

    parameters = [parameter for name, parameter in ({**group, **own}).items() if name != argument]
    keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    expanded.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    expanded.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return expanded


def _option(metavar: str, text: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=text, rich_help_panel=_READING)


def _source(
    dataset: Annotated[str | None, Option(metavar="NAME|PATH", help="A name from `list` (nyc), or a path.")] = None,
    data_dir: Annotated[Path | None, _option("DIR", "Where to look for datasets first: POIMARK_DATA.")] = None,
    columns: Annotated[list[str] | None, _option("ROLE=NAME", "Name a column: poi=store_no.", "--column")] = None,
    pois: Annotated[Path | None, _option("FILE", "A table of places, with positions, categories or names.")] = None,
    timezone: Annotated[str | None, _option("ZONE", "The local time zone, such as Europe/Paris.")] = None,
    times_are: Annotated[str | None, _option("local|utc", "What times without a zone are: local.")] = None,
    dates: Annotated[str | None, _option("ORDER", "day-first or month-first, if the dates fit both.")] = None,
    city: Annotated[str | None, _option("NAME", "Only this city of Yelp.")] = None,
    bbox: Annotated[str | None, _option("S,W,N,E", "Only the check-ins in this box, in degrees.")] = None,
    friends_before: Annotated[str | None, _option("DATE", "All friendships were made before this day.")] = None,
) -> "Source":
    from bench.data.source import Source

    named = options.parse_assignments(columns, "--column takes ROLE=NAME, as in --column poi=store_no")
    box = options.parse_numbers(bbox, "--bbox takes SOUTH,WEST,NORTH,EAST")
    roles = {role.lower(): name for role, name in named.items()}
    first = dataset[0] if isinstance(dataset, list) else dataset  # `run` takes several, and goes through them itself.
    clock = times_are and times_are.lower()
    return Source(first, data_dir, roles, pois, timezone, clock, dates, city, box, friends_before)


with_source = partial(_with_group, "source", _source)


@with_source
def _ask(
    source: "Source",
    tasks: options.Tasks = None,
    protocol: options.Protocol = "strict",
    target_time: options.TargetTime = False,
    min_poi_checkins: options.MinPoiCheckins = None,
    preset: options.Preset = "default",
    changes: options.Changes = None,
) -> Ask:
    from bench.protocol.options import Protocol
    from bench.run.request import Request

    chosen, settings = Protocol.named(protocol, min_poi_checkins, target_time), options.parse_changes(changes)
    return partial(Request, source=source, tasks=tasks or [], protocol=chosen, preset=preset, changes=settings)


def _resources(
    device: options.Device = "auto",
    jobs: Annotated[
        int | None, Option(metavar="N", help="Run this many at once, sharing out threads and GPUs.")
    ] = None,
    threads: Annotated[
        int | None, Option(metavar="N", help="Threads for each job: its share here, 1 on a cluster.")
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")
    ] = None,
) -> "Resources":
    from bench.run.executors import Resources

    return Resources(device, jobs, threads, scheduler)


with_request, with_resources = partial(_with_group, "ask", _ask), partial(_with_group, "resources", _resources)
