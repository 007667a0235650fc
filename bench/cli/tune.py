"""`tune`."""

import json
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from bench.cli import options
from bench.cli.groups import Ask, with_request, with_resources
from bench.cli.invocation import INTERRUPTED, same_command

if TYPE_CHECKING:
    from bench.run.executors import Resources


@with_resources
@with_request
def command(
    ask: Ask,
    resources: "Resources",
    models: options.Models = None,
    all_models: options.AllModels = False,
    trials: Annotated[int, Option(metavar="N", help="Trials for each study in all, earlier ones included.")] = 50,
    timeout: Annotated[
        float | None, Option(metavar="SECONDS", help="Start no trial once a study's trials have taken this long.")
    ] = None,
    storage: Annotated[
        str | None, Option(metavar="URL", help="An Optuna database. SQLite in --out by default.")
    ] = None,
    label: Annotated[str, Option(metavar="NAME", help="Only runs with this label will use the result.")] = "",
    adopt: Annotated[bool, Option("--adopt", help="Make the best settings the models' defaults, on all data.")] = False,
    leak_guard: options.LeakGuard = True,
    out: options.Out = Path("results"),
    as_json: options.Json = False,
) -> None:
    """Search models' settings on validation data. `run` then uses the best ones."""
    from bench.cli.progress import watch_tuning
    from bench.report.console import make_console
    from bench.report.tuning import print_tuning, tuning_record
    from bench.run.store import Store
    from bench.tune.search import Budget
    from bench.tune.tuner import Tuner, check_adoptable

    request = ask(models=models or [], all_models=all_models, label=label, leak_guard=leak_guard)
    if adopt:
        check_adoptable(request)
    budget, messages, interrupted = Budget(trials, timeout), make_console(stderr=True), False
    with closing(resources.open()) as executor:
        with messages.status("Reading the models and the data"):
            tuner = Tuner(request, budget, Store(out), executor, storage)
        try:
            watch_tuning(tuner, messages)
        except KeyboardInterrupt:
            interrupted = True

    if as_json:
        print(json.dumps([tuning_record(state) for state in tuner.states], indent=2))
    else:
        for state in tuner.states:
            print_tuning(make_console(), state)
    if interrupted:
        messages.print(f"\nInterrupted. Finished trials are kept. To resume:\n  {same_command()}")
        raise Exit(INTERRUPTED)
    for file in tuner.adopt() if adopt else []:
        messages.print(f"The best settings are now defaults, in {file}.")
    if any(state.tuning for state in tuner.states):
        messages.print(
            "\nThe best of many validation values is optimistic. `run` now uses these settings, on test data."
        )
        if storage is None:
            messages.print(f"To browse the trials: optuna-dashboard {tuner.storage_url}")
    raise Exit(int(any(state.status == "failed" for state in tuner.states)))
