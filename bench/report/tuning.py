"""What tuning found, for the terminal and as JSON."""

from typing import Any

from rich.console import Console

from bench.report.console import plain_table, print_table
from bench.report.numbers import counted, duration, setting_text
from bench.run.records import plain_fields
from bench.tune.tuner import TuningStatus


def tuning_record(state: TuningStatus) -> dict[str, Any]:
    job, tuning = state.job, state.tuning
    asked = {"model": job.model.spec.name, "dataset": job.dataset.name, "protocol": job.protocol.name}
    record = asked | {"task": job.fitted_for, "status": state.status, "reason": state.reason}
    if tuning is None:
        return record
    gain = None if tuning.default_value is None else tuning.best_value - tuning.default_value
    return record | tuning.effort | plain_fields(tuning) | {"gain": gain}


def print_tuning(console: Console, state: TuningStatus) -> None:
    job, tuning = state.job, state.tuning
    title = f"\n{job.model.spec.name}, {job.fitted_for} on {job.dataset.name} ({job.protocol.name})"
    if tuning is None:
        outcome = f"{state.status}: {state.reason}" if state.reason else "has no completed trial yet."
        console.print(f"{title} {outcome}", style="red" if state.status == "failed" else "")
        return
    states = [trial["state"] for trial in tuning.history]
    tally = ", ".join(f"{states.count(state)} {state}" for state in ("complete", "pruned", "failed") if state in states)
    console.print(
        f"{title}: {counted(len(states), 'trial')} ({tally}) in {duration(tuning.effort['seconds'])}", style="bold"
    )
    best = f"Best: trial {tuning.best_trial}, with a validation {tuning.metric} of {tuning.best_value:.4f}"
    if (default := tuning.default_value) is None:
        console.print(f"{best}. The default settings have no value to compare with.\n")
    elif default == tuning.best_value:
        console.print(f"{best}. No trial beat the default settings.\n")
    else:
        share = f" ({tuning.best_value / default - 1:+.1%})" if default else ""
        console.print(f"{best}: a gain of {tuning.best_value - default:.4f}{share} over the default's {default:.4f}.\n")
    table = plain_table(["setting"], ["best", "default", "importance"])
    table.add_column("")
    for name in sorted(
        tuning.best_settings.keys() | tuning.importance, key=lambda name: (-tuning.importance.get(name, 0), name)
    ):
        values = (setting_text(settings.get(name, "–")) for settings in (tuning.best_settings, tuning.default_settings))
        importance = f"{tuning.importance[name]:.0%}" if name in tuning.importance else "–"
        remark = f"at the {tuning.on_edge[name]} edge of its range" if name in tuning.on_edge else ""
        table.add_row(name, *values, importance, "pinned" if name in job.model.changes else remark)
    print_table(console, table)
