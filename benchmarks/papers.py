"""The papers' own sizes and settings, on their own split of New York."""

from .inputs import nyc
from .measure import gigabytes, measure, seconds

_EPOCHS = {"getnext": 2, "hgl": 2, "s2dcrec": 3}


def tables(wanted):
    rows = []
    for name in filter(wanted, _EPOCHS):
        found = measure("epochs", name, nyc(), protocol="published", preset="paper", epochs=_EPOCHS[name])
        rows.append({"Model": f"`{name}`", "An epoch": seconds(found["epoch"]), "Memory": gigabytes(found["memory"])})
    yield "The `paper` presets on published NYC", rows
