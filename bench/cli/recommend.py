"""`recommend`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bench.cli import options
from bench.errors import InputError
lazy from bench.cli.output import write_file
lazy from bench.report.console import make_console, printable
lazy from bench.report.recommendations import WRITERS, print_recommendations
lazy from bench.serve.ranking import REACH_KM
lazy from bench.serve.recommender import Recommender


def command(
    folder: Annotated[Path, Argument(metavar="DIR", help="A folder from `fit`.")],
    users: Annotated[list[str] | None, Option("--user", metavar="ID", help="Whom it is for. Repeatable.")] = None,
    all_users: Annotated[bool, Option("--all-users", help="Everyone who has check-ins.")] = False,
    top: Annotated[int, Option(metavar="N", help="Places for each user.")] = 10,
    at: Annotated[
        str | None, Option(metavar="LAT,LON", help="Where they are. By default, where they last were.")
    ] = None,
    time: Annotated[str | None, Option(metavar="WHEN", help="now, or a local time like '2024-03-31 18:05'.")] = None,
    within: Annotated[str | None, Option(metavar="DISTANCE", help="Only this near: 2km, 500m or 1mi.")] = None,
    categories: Annotated[
        list[str] | None, Option("--category", metavar="NAME", help="Only these. Repeatable.")
    ] = None,
    new_only: Annotated[bool, Option("--new-only", help="Only places that the user has not been to.")] = False,
    since: Annotated[Path | None, Option(metavar="FILE", help="Check-ins made since the fit.")] = None,
    exclude: Annotated[
        Path | None, Option(metavar="FILE", help="Places to leave out: a table, or one id a line.")
    ] = None,
    model: Annotated[str | None, Option(metavar="FILE", help="The model's Python file, if it is your own.")] = None,
    to: Annotated[Path | None, Option(metavar="FILE", help="Write to a .csv, .tsv, .jsonl or .parquet file.")] = None,
    as_json: options.Json = False,
) -> None:
    """Recommend places from a saved model."""
    options.check_one_format(as_json, None, to)
    if bool(users) == all_users:
        raise InputError("Give either --user ID or --all-users.")
    position = options.parse_numbers(at, "--at takes LAT,LON")

    if to and to.suffix.lower() not in WRITERS:
        raise InputError(f"--to takes a file that ends in {', '.join(WRITERS)}, not {to.name}.")
    with redirect_stdout(sys.stderr):  # A model's prints must not end up in the JSON.
        recommender = Recommender(folder, model=model, since=since, exclude=exclude)
        places = recommender.recommend(
            users or recommender.users,
            top=top,
            at=position,
            time=time,
            within=within,
            category=categories or (),
            new_only=new_only,
        )
    messages = make_console(stderr=True)
    if newcomers := places.loc[places["fallback"], "user"].unique().tolist():
        who = f"User {printable(newcomers[0])} has" if len(newcomers) == 1 else f"{len(newcomers):,} users have"
        messages.print(f"{who} no check-ins that the model can use, so the list is of much visited places.")
    if unserved := len(set(users or recommender.users) - set(places["user"])):
        whom = "" if places.empty else f" for {unserved:,} of the users"
        reach = f" Without --within, --at reaches {REACH_KM} km." if at and not within else ""
        messages.print(f"No place meets these conditions{whom}.{reach}")
    if to:
        write_file(to, WRITERS[to.suffix.lower()](places))
    elif as_json:
        print(places.to_json(orient="records", indent=2))
    else:
        print_recommendations(make_console(), places)
