"""`fit`."""

import json
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from bench.cli import options
from bench.cli.groups import with_source

if TYPE_CHECKING:
    from bench.data.source import Source


@with_source
def command(
    source: "Source",
    model: Annotated[str | None, Argument(metavar="MODEL", help="A name from `list`, or a Python file.")] = None,
    to: Annotated[Path | None, Option(metavar="DIR", help="The folder to save in.")] = None,
    task: Annotated[str | None, Option(metavar="NAME", help="next or topk. The model's main one by default.")] = None,
    settings_from: Annotated[
        Path | None, Option(metavar="DIR", help="Refit as this saved model was fitted, and by default replace it.")
    ] = None,
    private: Annotated[
        list[str] | None, Option(metavar="CATEGORY", help="Treat this category as homes are treated. Repeatable.")
    ] = None,
    target_time: options.TargetTime = False,
    min_poi_checkins: options.MinPoiCheckins = None,
    preset: options.Preset = "default",
    changes: options.Changes = None,
    untuned: options.Untuned = False,
    device: options.Device = "auto",
    out: options.Out = Path("results"),
    as_json: options.Json = False,
) -> None:
    """Train a model on a whole log, and save it for `recommend`."""
    from rich.text import Text

    from bench.report.console import make_console, printable
    from bench.run.processes import JobError
    from bench.serve.fitting import Fit

    settings, messages = options.parse_changes(changes), make_console(stderr=True)
    fit = Fit(model, source, task, target_time, min_poi_checkins, preset, settings, untuned, private or [])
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
    from bench.evaluate.metrics import PRIMARY

    metric, when = PRIMARY[summary["task"]], f", after epoch {summary['epochs']}" * bool(summary["epochs"])
    return "\n".join(
        [
            "Saved {model} for {task} in {folder}: {checkins:,} check-ins by {users:,} users.".format(**summary),
            "It can recommend {pois:,} places; {private_pois:,} of them go only to their visitors.".format(**summary),
            f"Its validation {metric} was {summary['validation'][metric]:.4f}{when}.",
            *["It holds objects that cannot be saved, so loading fits it again."] * summary["refits_on_load"],
            f"Next: python -m bench recommend {shlex.quote(summary['folder'])} --user ID",
        ]
    )
