"""Stored tuning studies as tables: one that sums up the studies of a task, and one of each study's trials."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from bench.report.captions import WELL_TUNED, title_of
from bench.report.numbers import duration, setting_text
from bench.report.table import Column, Figure, Line, Table
from bench.run.records import Tuning

_COUNTS = ("trials", "completed")


def latest_studies(tunings: Iterable[Tuning]) -> list[Tuning]:
    """`tunings` come oldest first."""
    latest = {(_question(each), each.title, each.preset): each for each in tunings}
    return [latest[key] for key in sorted(latest)]


def summary_tables(tunings: Iterable[Tuning]) -> list[Table]:
    groups = defaultdict(list)
    for tuning in tunings:
        groups[_question(tuning)].append(tuning)
    return [_summary_table(sorted(group, key=lambda each: -each.best_value)) for group in groups.values()]


def trials_table(tuning: Tuning) -> Table:
    trials = {str(trial["number"]): trial for trial in tuning.history}
    values = {
        key: Figure(trial["value"], place=int(trial["number"] == tuning.best_trial))
        for key, trial in trials.items()
        if trial["value"] is not None
    }
    drawn = {key: trial.get("settings", {}) for key, trial in trials.items()}
    settings = [
        Column(name, {key: setting_text(each[name]) for key, each in drawn.items() if name in each})
        for name in dict.fromkeys(name for each in drawn.values() for name in each)
    ]
    return Table(
        title=f"{tuning.title}, {_question(tuning)}",
        subject="trial",
        lines=[Line(key, key, note=trial.get("reason", "").removesuffix(".")) for key, trial in trials.items()],
        columns=[
            Column(tuning.metric, values),
            Column("state", {key: trial["state"] for key, trial in trials.items()}),
            Column("seconds", {key: Figure(trial["seconds"]) for key, trial in trials.items()}, digits=1),
            *settings,
        ],
        footer=["Validation data, seed 0. The study began from trial 0. A pruned trial has its last value."],
    )


def _summary_table(tunings: Sequence[Tuning]) -> Table:
    studies = {each.title: each for each in tunings}
    efforts = {title: each.effort for title, each in studies.items()}
    firsts = {title: each.default_value for title, each in studies.items() if each.default_value}
    return Table(
        title=f"Tuning for {_question(tunings[0])}",
        subject="model",
        lines=[
            Line(title, title, note="undertuned" if efforts[title]["completed"] < WELL_TUNED else "")
            for title in studies
        ],
        columns=[
            Column(f"best {tunings[0].metric}", {title: Figure(each.best_value) for title, each in studies.items()}),
            Column("first trial", {title: Figure(value) for title, value in firsts.items()}),
            Column("gain", {title: f"{studies[title].best_value / value - 1:+.1%}" for title, value in firsts.items()}),
            *(Column(name, {title: str(each[name]) for title, each in efforts.items()}) for name in _COUNTS),
            Column("time", {title: duration(each["seconds"]) for title, each in efforts.items()}),
            Column("at an end of its range", {title: ", ".join(each.on_edge) for title, each in studies.items()}),
        ],
        footer=[
            "Validation data, seed 0. The best of many values is optimistic, the more so with more trials.",
            f"Undertuned: under {WELL_TUNED} completed trials.",
        ],
    )


def _question(tuning: Tuning) -> str:
    catalogue = f"POIs with {tuning.min_poi_checkins}+ training check-ins"
    return f"{title_of(tuning)} ({catalogue}; data {tuning.data_digest[:8]})"
