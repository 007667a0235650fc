"""A practitioner's path: reading a large file, fitting Haunt on NYC, and asking it for recommendations."""

import tempfile
import time
from pathlib import Path

import numpy as np

from bench import api

from .inputs import write_checkins
from .measure import gigabytes, seconds, time_command

_MILLIONS = 10


def tables(wanted):
    with tempfile.TemporaryDirectory() as folder:
        file, saved = Path(folder) / "checkins.csv", Path(folder) / "saved"
        write_checkins(file, _MILLIONS)
        rows = {f"`data`, {_MILLIONS} million check-ins in {file.stat().st_size / 2**30:.1f} GB": _costs("data", file)}
        if wanted("haunt"):
            rows["`fit haunt` on NYC"] = _costs("fit", "haunt", "--dataset", "nyc", "--to", saved, "--out", folder)
            rows["`recommend`, for one user"] = _costs("recommend", saved, "--user", "470")
            rows["`recommend`, for all"] = _costs("recommend", saved, "--all-users", "--to", file.with_name("all.csv"))
            rows["One query from Python: median; 95th percentile"] = {"Time": _latency(api.load(saved))}
    yield "From a file to recommendations", [{"Command": name} | row for name, row in rows.items()]


def _costs(*words):
    cost = time_command(*words)
    return {"Time": seconds(cost.seconds), "Memory": gigabytes(cost.megabytes)}


def _latency(recommender):
    taken = []
    for user in recommender.users[::5]:
        start = time.perf_counter()
        recommender.recommend(user)
        taken.append(1000 * (time.perf_counter() - start))
    return "; ".join(f"{each:.1f} ms" for each in np.percentile(taken, [50, 95]))
