"""The options that say what to read, and how. A command takes their result as `source`."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from bench.cli import options

if TYPE_CHECKING:
    from bench.data.source import Source

_READING = "Reading the data"


def with_source(command: Callable[..., None]) -> Callable[..., None]:
    """Replace the parameter `source` by the options of `_source`. A command may declare one of them itself."""
    own, group = (inspect.signature(each).parameters for each in (command, _source))

    @wraps(command)
    def expanded(**values: Any) -> None:
        source = _source(**{name: values[name] for name in group})
        command(source, **{name: values[name] for name in own if name != "source"})

    parameters = [parameter for name, parameter in ({**group, **own}).items() if name != "source"]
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
) -> "Source":
    from bench.data.source import Source

    named = options.parse_assignments(columns, "--column takes ROLE=NAME, as in --column poi=store_no")
    box = options.parse_numbers(bbox, "--bbox takes SOUTH,WEST,NORTH,EAST")
    roles = {role.lower(): name for role, name in named.items()}
    return Source(dataset, data_dir, roles, pois, timezone, times_are and times_are.lower(), dates, city, box)
