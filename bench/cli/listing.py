"""`list`."""

import json
from typing import Annotated

from typer import Argument

from bench.cli import options
from bench.data.registry import dataset_summaries
from bench.protocol.builtin import protocol_summaries
from bench.protocol.tasks import TASKS
from bench.registry import families, find_model, registered_models
from bench.report.console import make_console, plain_table, print_table
from bench.report.numbers import setting_text
lazy from bench.registry.info import PRESETS, describe


def command(
    model: Annotated[str | None, Argument(metavar="MODEL", help="Show this model's settings instead.")] = None,
    as_json: options.Json = False,
) -> None:
    """Show the models, tasks, protocols and datasets, or one model's settings."""
    if model is None:
        _show_everything(as_json)
    else:
        _show_settings(model, as_json)


def _show_everything(as_json: bool) -> None:
    models = {name: spec.skim() for name, spec in registered_models().items()}
    models |= {f"{name}:NAME": spec.skim() for name, spec in families().items()}
    others = {
        "task": {name: task.question for name, task in TASKS.items()},
        "protocol": protocol_summaries(),
        "dataset": dataset_summaries(),
    }
    if as_json:
        listed = [{"name": name, "summary": summary, "tasks": tasks} for name, (summary, tasks) in models.items()]
        rest = {
            f"{kind}s": [{"name": name, "summary": text} for name, text in each.items()]
            for kind, each in others.items()
        }
        print(json.dumps({"models": listed, **rest}, indent=2))
        return
    console = make_console()
    table = plain_table(["model", "tasks", ""], [])
    for name, (summary, tasks) in models.items():
        table.add_row(name, " ".join(task for task in TASKS if task in tasks), summary)
    print_table(console, table)
    for kind, each in others.items():
        table = plain_table([kind, ""], [])
        for name, summary in each.items():
            table.add_row(name, summary)
        console.print()
        print_table(console, table)


def _show_settings(model: str, as_json: bool) -> None:
    spec = find_model(model)
    described = {preset: describe(spec, preset, {}) for preset in PRESETS}
    presets = {preset: each.settings for preset, each in described.items()}
    for task in dict.fromkeys(TASKS[task].fitted_for for task in described["default"].tasks):
        if (settings := describe(spec, "default", {}, task).settings) != presets["default"]:
            presets[f"default for {task}"] = settings
    if as_json:
        print(json.dumps(presets, indent=2))
        return
    table = plain_table(["setting", *presets], [])
    for key in presets["default"]:
        table.add_row(key, *(setting_text(settings[key]) for settings in presets.values()))
    print_table(make_console(), table)
