"""What all figures share: their style, their labels, and the files that they become."""

import io
import itertools
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from bench.cache import write_bytes
from bench.run.store import safe_name

# Okabe and Ito's colours, which stay distinct under every common kind of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, RED, GREY, INK = COLOURS[0], COLOURS[1], "#9AA3AB", "#1F2933"
MARKERS = "osD^vPX"
_LABEL_POINTS = 7.5
_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "text.parse_math": False,  # Names come from users.
    "pdf.fonttype": 42,
    "savefig.dpi": 200,
}


@dataclass(frozen=True, eq=False)
class Plot:
    name: str
    caption: str
    draw: Callable[[], Figure]

    @property
    def file_name(self) -> str:
        return safe_name(self.name, 160)

    def save(self, folder: Path) -> bytes:
        """As PDF and PNG. It returns the PNG."""
        with mpl.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")
            figure = self.draw()
            settle(figure)
            for kind, metadata in {"pdf": {"CreationDate": None}, "png": None}.items():
                figure.savefig(file := io.BytesIO(), format=kind, metadata=metadata)
                write_bytes(folder / f"{self.file_name}.{kind}", file.getvalue())
        return file.getvalue()


def canvas(width: float, height: float, columns: int = 1, rows: int = 1, **options: Any) -> tuple[Figure, list[Axes]]:
    figure = Figure((width, height), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False, **options).flat)


def settle(figure: Figure) -> None:
    """Lay the figure out once, and keep it so."""
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine(None)


def log_axis(axes: Axes) -> None:
    axes.set_xscale("log")
    plain_ticks(axes.xaxis)


def plain_ticks(axis: Axis) -> None:
    """A log scale's own labels are formulas, which our style shows as typed."""
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())


def short(text: str, length: int = 26) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


def label_points(axes: Axes, points: np.ndarray, labels: Sequence[str], colours: Sequence[str]) -> None:
    """Put each label in the nearest free space. The figure must be settled."""
    to_points = 72 / axes.figure.dpi
    axes.autoscale_view()
    spots = axes.transData.transform(points) * to_points
    frame = axes.bbox.get_points() * to_points
    taken = [np.array([spot - 3, spot + 3]) for spot in spots]
    for steps in axes.lines:  # Steps are level or upright, so each is a thin box.
        corners = axes.transData.transform(steps.get_path().vertices) * to_points
        taken += [np.sort(ends, axis=0) + np.array([[-1], [1]]) for ends in itertools.pairwise(corners)]
    angles = np.radians([0, 180, 90, 270, 35, 145, 325, 215, 65, 115, 295, 245])
    for spot, point, label, colour in zip(spots, points, labels, colours, strict=True):
        half = np.array([0.3 * len(label) + 0.2, 0.55]) * _LABEL_POINTS
        best = (np.inf, np.zeros(2), 0)
        boxes = np.array(taken)
        for reach, angle in itertools.product((4, 10, 18, 28, 40, 55), angles):
            direction = np.array([np.cos(angle), np.sin(angle)])
            offset = direction * reach + half * np.clip(1.5 * direction, -1, 1)
            low, high = spot + offset - half, spot + offset + half
            overlap = (np.minimum(boxes[:, 1], high) - np.maximum(boxes[:, 0], low)).clip(0).prod(axis=1).sum()
            cost = overlap + 1000 * ((low < frame[0]).any() or (high > frame[1] + 6).any())
            best = (cost, offset, reach) if cost < best[0] else best
            if not cost:
                break
        _, offset, reach = best
        taken.append(np.array([spot + offset - half, spot + offset + half]))
        line = {"arrowstyle": "-", "color": GREY, "linewidth": 0.5, "shrinkA": 0, "shrinkB": 2} if reach > 4 else None
        options: Any = {"ha": "center", "va": "center", "color": colour, "fontsize": _LABEL_POINTS, "arrowprops": line}
        axes.annotate(
            label,
            tuple(point),
            (offset[0], offset[1]),
            textcoords="offset points",
            bbox={"pad": 0, "alpha": 0},
            **options,
        )
