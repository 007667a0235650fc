"""The figures of one leaderboard."""

from dataclasses import replace
from functools import partial

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from bench.evaluate.metric import MISS
from bench.protocol.tasks import TASKS
from bench.report.figures.canvas import (
    BLUE,
    COLOURS,
    GREY,
    INK,
    MARKERS,
    RED,
    Plot,
    canvas,
    label_points,
    log_axis,
    settle,
    short,
)
from bench.report.leaderboard import Leaderboard
from bench.report.verdicts import judge_pairs
from bench.run.records import TestSet
from bench.stats.users import LEVEL

_MAX_PAIRED = 30  # More could not be read.
_LEAST_SECONDS = 0.1
_CUTOFFS = np.array([1, 2, 3, 5, 10, 20, 50, 100])


def figure_name(test_set: TestSet) -> str:
    task = f"{test_set.task}-timed" if test_set.target_time else test_set.task
    return f"{test_set.dataset}-{test_set.protocol}-{task}-{test_set.id[:4]}"


def leaderboard_plots(leaderboard: Leaderboard) -> list[Plot]:
    test_set = leaderboard.test_set
    count = len(leaderboard.rows)
    front = "Accuracy against cost. The line joins the models that no other beats on both."
    # A system that ran outside poimark has no measured cost.
    timed = replace(leaderboard, rows=[row for row in leaderboard.rows if not row.first.external])
    plots = [Plot(f"{figure_name(test_set)}-cost", front, partial(_cost, timed))] if timed.rows else []
    if not leaderboard.task.scores_pairs:
        curves = "How many targets are in the top K. The leading models are named."
        plots.append(Plot(f"{figure_name(test_set)}-curves", curves, partial(_curves, leaderboard)))
    if count > 1:
        which = f"the best {_MAX_PAIRED} models" if count > _MAX_PAIRED else "models"
        pairs = f"Every pair of {which}, by {TASKS[test_set.task].primary}, from the tests behind the table's marks."
        plots.append(Plot(f"{figure_name(test_set)}-pairs", pairs, partial(_pairs, leaderboard)))
    return plots


def pareto_front(cost: np.ndarray, value: np.ndarray) -> np.ndarray:
    """The points that no other beats on both, cheapest first."""
    order = np.lexsort((-value, cost))
    return order[value[order] > np.append(-np.inf, np.maximum.accumulate(value[order])[:-1])]


def pairwise_outcomes(leaderboard: Leaderboard) -> np.ndarray:
    """1 where the row is significantly better than the column, −1 where it is worse, else 0."""
    p = judge_pairs(leaderboard, leaderboard.task.primary).p
    titles = [row.first.title for row in leaderboard.rows[:_MAX_PAIRED]]
    differ = np.array([[p.get((one, other), 1) < LEVEL for other in titles] for one in titles], float)
    return np.triu(differ) - np.tril(differ)


def _cost(leaderboard: Leaderboard) -> Figure:
    rows, metric = leaderboard.rows, leaderboard.task.primary
    value = np.array([row.mean(metric) for row in rows])
    seconds = [max((row.mean("fit_seconds") or 0) + (row.mean("score_seconds") or 0), _LEAST_SECONDS) for row in rows]
    costs = {"time to fit and score (s, log scale)": np.array(seconds)}
    if all(memory := [row.mean("peak_memory_mb") for row in rows]):
        costs["peak memory (MB)"] = np.array(memory)
    figure, panels = canvas(4.9 * len(costs), 4.1, len(costs), sharey=True)
    fronts = [pareto_front(cost, value) for cost in costs.values()]
    for axes, (title, cost), front in zip(panels, costs.items(), fronts, strict=True):
        axes.step(cost[front], value[front], where="post", color=BLUE, linewidth=1, alpha=0.5)
        axes.scatter(cost, value, 20, GREY, zorder=2)
        axes.scatter(cost[front], value[front], 30, BLUE, marker="D", zorder=3)
        axes.set_xlabel(title)
        axes.margins(0.13, 0.08)
    log_axis(panels[0])
    panels[0].set_ylabel(f"test {metric}")
    settle(figure)
    for axes, cost, front in zip(panels, costs.values(), fronts, strict=True):
        colours = [BLUE if at in front else INK for at in range(len(rows))]
        label_points(axes, np.column_stack([cost, value]), [short(row.first.title) for row in rows], colours)
    return figure


def _curves(leaderboard: Leaderboard) -> Figure:
    test_set = leaderboard.test_set
    (figure, (axes,)) = canvas(5.6, 4.2)
    weights = 1 / np.bincount(test_set.query)[test_set.query] / len(np.unique(test_set.query))
    lines = []
    for place, row in enumerate(leaderboard.rows):
        found = [(each.ranks != MISS) & (each.ranks <= _CUTOFFS[:, None]) for each in row.results]
        style = {"color": GREY, "linewidth": 0.6, "alpha": 0.6, "zorder": 1}
        if place < len(COLOURS):
            style = {"color": COLOURS[place], "marker": MARKERS[place], "markersize": 4, "linewidth": 1.3}
        lines += axes.plot(_CUTOFFS, np.mean(found, axis=0) @ weights, **style)  # type: ignore[arg-type]
    names = [short(row.first.title) for row in leaderboard.rows[: len(COLOURS)]]
    if len(lines) > len(names):
        names.append(f"{len(lines) - len(names)} others")
    axes.legend(lines[: len(names)], names, loc="upper left")
    log_axis(axes)
    axes.set(
        xticks=_CUTOFFS,
        xlabel="K (log scale)",
        ylabel=f"test {'recall' if leaderboard.task.asks_for_new_pois else 'acc'}@K",
    )
    return figure


def _pairs(leaderboard: Leaderboard) -> Figure:
    outcomes = pairwise_outcomes(leaderboard)
    np.fill_diagonal(outcomes, np.nan)
    names = [short(row.first.title) for row in leaderboard.rows[: len(outcomes)]]
    side = 2.6 + 0.11 * len(outcomes)
    kinds = {"row is worse": RED, "within noise": "#E3E7EA", "row is better": BLUE}
    figure, (axes,) = canvas(max(side, 4.2), side + 0.3)
    axes.pcolormesh(
        outcomes, cmap=ListedColormap(list(kinds.values())), vmin=-1, vmax=1, edgecolors="white", linewidth=0.8
    )
    axes.set_xticks(np.arange(len(names)) + 0.5, names, rotation=90)
    axes.set_yticks(np.arange(len(names)) + 0.5, names)
    axes.set(ylim=(len(names), 0), frame_on=False)
    axes.tick_params(length=0, labelsize=8)
    figure.legend([Patch(color=colour) for colour in kinds.values()], list(kinds), loc="outside upper center", ncols=3)
    return figure
