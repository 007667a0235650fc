"""The figures of ablations, sweeps and tuning."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bench.report.figures.canvas import BLUE, GREY, INK, RED, Plot, canvas, short
from bench.report.figures.leaderboards import figure_name
from bench.report.leaderboard import Leaderboard
from bench.report.numbers import setting_text
from bench.report.studies import study_records
from bench.run.records import Tuning
from bench.stats.users import LEVEL
from bench.study.studies import Study, point_label

_STUDIES_IN_A_ROW = 4


def study_plot(study: Study, leaderboard: Leaderboard) -> Plot:
    records = study_records(study, leaderboard)
    name = "-".join([figure_name(leaderboard.test_set), study.kind, study.model, *study.axes])
    if study.kind == "ablation":
        caption = f"Each variant less the full {study.model}, with 95% intervals. Filled points are significant."
        return Plot(name, caption, partial(_ablation, records))
    caption = f"{study.model} by {' and '.join(study.axes)}, on validation data."
    return Plot(name, caption, partial(_curve if len(study.axes) == 1 else _heat_map, study, records))


def tuning_plot(name: str, tunings: Sequence[Tuning]) -> Plot:
    caption = "Each trial's validation value, and the best so far. Crosses were pruned; the dashed line is the default."
    return Plot(f"{name}-tuning", caption, partial(_histories, tunings))


def _ablation(records: list[dict[str, Any]]) -> Figure:
    others = [record for record in records if "difference" in record]
    figure, (axes,) = canvas(5.6, 1 + 0.28 * len(others))
    for place, record in enumerate(others):
        is_real = record["p_adjusted"] < LEVEL
        colour = (RED if record["difference"] < 0 else BLUE) if is_real else GREY
        axes.plot([record["low"], record["high"]], [place, place], color=colour)
        axes.plot(record["difference"], place, "o", color=colour, markerfacecolor=colour if is_real else "white")
    axes.axvline(0, color=INK, linewidth=0.7)
    axes.set_yticks(range(len(others)), [short(record["variant"]) for record in others])
    axes.set(ylim=(len(others) - 0.4, -0.6), xlabel=f"change in test {records[0]['metric']}")
    axes.xaxis.set_major_locator(MaxNLocator(6))
    return figure


def _curve(study: Study, records: list[dict[str, Any]]) -> Figure:
    ((key, values),) = study.axes.items()
    metric = records[0]["metric"]
    figure, (axes,) = canvas(4.6, 3.2)
    places = [values.index(record["changes"][key]) for record in records]
    means, spreads = ([record[part][metric] or 0 for record in records] for part in ("metrics", "spread"))
    axes.errorbar(places, means, spreads if any(spreads) else None, marker="o", color=BLUE, capsize=3)
    axes.set_xticks(range(len(values)), [short(setting_text(value), 12) for value in values])
    over_seeds = " (mean ± s.d. over seeds)" if any(spreads) else ""
    axes.set(xlabel=key, ylabel=f"validation {metric}{over_seeds}")
    return figure


def _heat_map(study: Study, records: list[dict[str, Any]]) -> Figure:
    ((down, rows), (across, columns)) = study.axes.items()
    metric = records[0]["metric"]
    found = {record["variant"]: record["metrics"][metric] for record in records}
    grid = np.array([[found.get(point_label({down: y, across: x}), np.nan) for x in columns] for y in rows])
    figure, (axes,) = canvas(2.6 + 0.65 * len(columns), 1.6 + 0.45 * len(rows))
    mesh = axes.pcolormesh(grid, cmap="cividis", edgecolors="white")
    for y, x in np.argwhere(~np.isnan(grid)):
        colour = INK if grid[y, x] > (np.nanmin(grid) + np.nanmax(grid)) / 2 else "white"
        axes.text(x + 0.5, y + 0.5, f"{grid[y, x]:.4f}", ha="center", va="center", color=colour, fontsize=8)
    for axis, values in ((axes.xaxis, columns), (axes.yaxis, rows)):
        axis.set_ticks(np.arange(len(values)) + 0.5, [short(setting_text(value), 12) for value in values])
    axes.set(xlabel=across, ylabel=down, frame_on=False)
    figure.colorbar(mesh, label=f"validation {metric}")
    return figure


def _histories(tunings: Sequence[Tuning]) -> Figure:
    columns = min(len(tunings), _STUDIES_IN_A_ROW)
    rows = -(-len(tunings) // columns)
    figure, panels = canvas(max(2.45 * columns, 5), 0.7 + 1.7 * rows + (rows == 1) * 0.6, columns, rows)
    for axes, tuning in zip(panels, tunings, strict=False):
        _history(axes, tuning)
    for axes in panels[len(tunings) :]:
        axes.remove()
    figure.supxlabel("trial", fontsize=9)
    figure.supylabel(f"validation {tunings[0].metric}", fontsize=9)
    return figure


def _history(axes: Axes, tuning: Tuning) -> None:
    for state, marker, colour in (("pruned", "x", GREY), ("complete", "o", BLUE)):
        trials = [trial for trial in tuning.history if trial["state"] == state]
        numbers, values = ([trial[part] for trial in trials] for part in ("number", "value"))
        axes.scatter(numbers, values, 10, colour, marker=marker, linewidths=0.8)
    ends = [*numbers, tuning.history[-1]["number"]]
    axes.step(ends, np.maximum.accumulate([*values, values[-1]]), where="post", color=RED, linewidth=1.2)
    if tuning.default_value is not None:
        axes.axhline(tuning.default_value, color=INK, linewidth=0.7, linestyle="--")
    axes.set_title(short(tuning.title))
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(4))
