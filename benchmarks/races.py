"""Time to equal accuracy against implicit's BPR. Its optimiser is another, so epochs cannot be compared."""

from pathlib import Path

from .inputs import nyc, reviews
from .measure import measure, seconds

_SHARE = 0.95
_IMPLICIT = str(Path(__file__).with_name("implicit_bpr.py"))
# For each input: our epochs, implicit's, and the epochs between its validations.
_LENGTHS = {nyc: (80, 400, 5), reviews: (8, 45, 3)}


def tables(wanted):
    rows = []
    for make, (epochs, their_epochs, every) in _LENGTHS.items() if wanted("bprmf") else ():
        own = {"epochs": epochs, "validate_every": 1, "patience": epochs, "mixed_precision": False}
        ours = _points("bprmf", make(), (3e-3, 1e-2, 3e-2), **own)
        theirs = _points(_IMPLICIT, make(), (0.01, 0.04, 0.15), epochs=their_epochs, validate_every=every)
        best = [max(metric for _, metric in points) for points in (ours, theirs)]
        bar = _SHARE * min(best)
        first = [min(time for time, metric in points if metric >= bar) for points in (ours, theirs)]
        rows.append(
            {
                "Data": make().name,
                "Best Recall@20": " / ".join(map("{:.4f}".format, best)),
                "Bar": f"{bar:.4f}",
                "Time to the bar": " / ".join(map(seconds, first)),
                "Ratio": f"{first[1] / first[0]:.2f}×",
            }
        )
    yield "`bprmf` against implicit's BPR. Cells are ours / theirs", rows


def _points(name, dataset, rates, **settings):
    curves = (measure("curve", name, dataset, "topk", width=64, learning_rate=rate, **settings) for rate in rates)
    return [point for curve in curves for point in curve]
