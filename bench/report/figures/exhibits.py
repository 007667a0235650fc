"""The figures of models' exhibits, and the picture of the data."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bench.protocol.rows import PART_NAMES
from bench.report.figures.canvas import BLUE, COLOURS, INK, MARKERS, RED, Plot, canvas, plain_ticks, short

_LAYER_COLOURS = (COLOURS[5], COLOURS[4], COLOURS[2], COLOURS[3])


def exhibit_plot(name: str, model: str, exhibit: dict[str, Any]) -> Plot:
    draw = _embeddings if exhibit["kind"] == "embeddings" else _case
    return Plot(name, f"{model}: {exhibit['title']}.", partial(draw, exhibit))


def dataset_statistics_plot(name: str, dataset_statistics: dict[str, Any]) -> Plot:
    caption = "{checkins:,} check-ins by {users:,} users, after the protocol's steps.".format(**dataset_statistics)
    return Plot(f"{name}-data", caption, partial(_dataset_statistics, dataset_statistics))


def _embeddings(exhibit: dict[str, Any]) -> Figure:
    figure, panels = canvas(max(2.45 * len(exhibit["panels"]), 5), 3.1, len(exhibit["panels"]))
    names, sizes = zip(*exhibit["groups"], strict=True)
    for axes, (title, points) in zip(panels, exhibit["panels"].items(), strict=True):
        groups = zip(np.split(np.array(points), np.cumsum(sizes)[:-1]), COLOURS, MARKERS, strict=False)
        drawn = [
            axes.scatter(own[:, 0], own[:, 1], s=7, c=colour, marker=marker, alpha=0.7, linewidths=0)
            for own, colour, marker in groups
        ]
        axes.set(title=short(title), xticks=[], yticks=[], xlabel="first principal axis")
    panels[0].set_ylabel("second principal axis")
    figure.legend(
        drawn, [short(name, 20) for name in names], loc="outside lower center", ncols=len(panels) + 2, markerscale=2
    )
    return figure


def _case(exhibit: dict[str, Any]) -> Figure:
    figure, panels = canvas(9.8, 4.9, 2)
    own = {layer["role"]: np.hypot(layer["east"], layer["north"]) for layer in exhibit["layers"]}
    for axes, title in zip(panels, ("all that it sees", "around the last check-in"), strict=True):
        drawn = []
        for number, layer in enumerate(exhibit["layers"]):
            at = (layer["east"], layer["north"])
            match layer["role"]:
                case "trajectory":
                    drawn += axes.plot(*at, ".-", color=INK, linewidth=1)
                case "answers":
                    drawn += axes.plot(*at, "s", color=BLUE, markerfacecolor="none", markersize=9)
                case "truth":
                    drawn += axes.plot(*at, "*", color=RED, markersize=11)
                case _:
                    sizes = 12 + 700 * np.array(layer["weights"] or 0)
                    drawn.append(axes.scatter(*at, sizes, _LAYER_COLOURS[number % 4], alpha=0.5, linewidths=0))  # type: ignore[arg-type]
        axes.set(title=title, xlabel="km east of the last check-in", ylabel="km north")
    reach = 1.2 * np.nanmax([*own["truth"], np.median(own["answers"]), 0.2])
    panels[0].set_aspect("equal", "datalim")
    panels[1].set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    legend = figure.legend(
        drawn, [short(layer["name"], 44) for layer in exhibit["layers"]], loc="outside lower center", ncols=3
    )
    for handle in legend.legend_handles:
        getattr(handle, "set_sizes", lambda _: None)([60])
    return figure


def _dataset_statistics(dataset_statistics: dict[str, Any]) -> Figure:
    has_map = bool(np.any(dataset_statistics.get("visitors", 0)))
    figure, (periods, hours, *rest) = canvas(6.4 + 3.4 * has_map, 3, 2 + has_map)
    days = np.array(dataset_statistics["days"])
    below = np.zeros(len(dataset_statistics["days"]) - 1)
    for name, counts, colour in zip(PART_NAMES, dataset_statistics["parts"], (BLUE, COLOURS[4], RED), strict=True):
        rate = np.array(counts) / np.diff(days)
        periods.stairs(below + rate, days, baseline=below, fill=True, color=colour, label=name)
        below = below + rate
    periods.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=6))
    periods.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    periods.set(ylabel="check-ins a day", xlabel="date (UTC)")
    periods.legend()
    hours.bar(range(24), dataset_statistics["by_hour"], color=BLUE)
    hours.set(xlabel="local hour", ylabel="check-ins", xticks=range(0, 24, 6))
    for axes in rest:
        (south, north), (west, east) = dataset_statistics["bounds"]
        visitors = np.ma.masked_equal(dataset_statistics["visitors"], 0)
        options: Any = {"origin": "lower", "extent": (west, east, south, north), "aspect": "auto", "cmap": "cividis"}
        bar = figure.colorbar(axes.imshow(visitors, norm=LogNorm(), **options), label="visitors")
        plain_ticks(bar.ax.yaxis)
        axes.set(xlabel="longitude (°)", ylabel="latitude (°)")
        axes.xaxis.set_major_locator(MaxNLocator(3))
    return figure
