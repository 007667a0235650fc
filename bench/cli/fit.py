"""`fit`."""

import json
import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option
lazy from rich.text import Text

from bench.cli import options
lazy from bench.protocol.tasks import TASKS
lazy from bench.report.console import make_console, printable
lazy from bench.run.processes import JobError
lazy from bench.serve.fitting import Fit

_CAUSES = {
    "few_visitors": "have too few visitors, or mostly the same one or two",
    "household": "are, or were, mostly one household's",
    "category": "have, or had, a private category",
}


def command(
    model: Annotated[str | None, Argument(metavar="MODEL", help="A name from `list`, or a Python file.")] = None,
    dataset: options.Dataset = None,
    to: Annotated[Path | None, Option(metavar="DIR", help="The folder to save in.")] = None,
    task: Annotated[str | None, Option(metavar="NAME", help="next or topk. The model's main one by default.")] = None,
    settings_from: Annotated[
        Path | None, Option(metavar="DIR", help="Refit as this saved model was fitted, and by default replace it.")
    ] = None,
    private: Annotated[
        list[str] | None, Option(metavar="CATEGORY", help="Treat this category as homes are treated. Repeatable.")
    ] = None,
    allow: Annotated[
        Path | None, Option(metavar="FILE", help="Recommend only these places: a table, or one id a line.")
    ] = None,
    min_rating: Annotated[
        float | None, Option(metavar="N", help="The lowest rating that is not a bad review. By default, the middle.")
    ] = None,
    forget: Annotated[list[str] | None, Option(metavar="USER", help="Remove this user's data. Repeatable.")] = None,
    force: Annotated[bool, Option("--force", help="Accept an export that has lost much of the data.")] = False,
    target_time: options.TargetTime = False,
    min_poi_checkins: options.MinPoiCheckins = None,
    preset: options.Preset = "default",
    changes: options.Changes = None,
    untuned: options.Untuned = False,
    device: options.Device = "auto",
    out: options.Out = Path("results"),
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
    """Train a model on a whole log, and save it for `recommend`."""

    settings = options.parse_changes(changes)
    messages = make_console(stderr=True)
    fit = Fit(
        model,
        options.make_source(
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
        task=task,
        target_time=target_time,
        min_poi_checkins=min_poi_checkins,
        preset=preset,
        changes=settings,
        untuned=untuned,
        private=private or [],
        allow=allow,
        min_rating=min_rating,
        forget=forget or [],
        force=force,
    )
    try:
        with messages.status("Reading the model and the data") as status:
            summary = fit.execute(
                to,
                settings_from,
                out,
                device,
                lambda stage, _, text: status.update(Text(printable(f"{stage}: {text}"))),
            )
    except JobError as error:
        messages.print(f"{error.trace}The fit failed, and nothing was saved: {error}", style="red")
        raise Exit(1) from error
    print(json.dumps(summary, indent=2) if as_json else printable(_in_words(summary), keeps_lines=True))


def _in_words(summary: dict[str, Any]) -> str:
    lines = ["Saved {model} for {task} in {folder}: {checkins:,} check-ins by {users:,} users.".format(**summary)]
    lines += _places_in_words(summary)
    if summary["unlearned_checkins"]:
        lines.append(
            "It did not learn from {unlearned_checkins:,} check-ins: {bad_reviews:,} reviews below {min_rating:g}, and "
            "other visits to places that the user now dislikes.".format(**summary)
        )
    lines.append(_validation_in_words(summary))
    if summary["refits_on_load"]:
        lines.append("It holds objects that cannot be saved, so loading fits it again.")
    if summary["previous"]:
        lines.append(f"The model that it replaced is in {summary['previous']}.")
    lines.append(f"Next: python -m bench recommend {shlex.quote(summary['folder'])} --user ID")
    return "\n".join(lines)


def _places_in_words(summary: dict[str, Any]) -> list[str]:
    lines = [
        "It can recommend {pois:,} places, and holds {private_pois:,} of them back from strangers.".format(**summary)
    ]
    lines += [f"  {count:,} {_CAUSES[cause]}" for cause, count in summary["held_back"].items() if count]
    if summary["unlisted_pois"]:
        lines.append(f"Another {summary['unlisted_pois']:,} are not on the list of --allow, and go to nobody.")
    elif summary["private_pois"] - summary["held_back"]["category"] > summary["pois"] / 2:
        lines.append("If you know which places are open to the public, list them with --allow FILE.")
    return lines


def _validation_in_words(summary: dict[str, Any]) -> str:
    if not summary["validation"]:
        return "A refit is not validated, so it has no score."
    metric = TASKS[summary["task"]].primary
    when = f", after epoch {summary['epochs']}" if summary["epochs"] else ""
    return f"Its validation {metric} was {summary['validation'][metric]:.4f}{when}."
