"""A practitioner's path: reading a large file, fitting Haunt on NYC, and asking it for recommendations."""

import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL

import numpy as np
import psutil

from bench import api

from .inputs import write_checkins
from .measure import gigabytes, seconds

_MILLIONS = 10
_POLL_SECONDS = 0.05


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
    """Memory is sampled, since a child's `ru_maxrss` starts at its parent's. It is that of the largest process."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, "-m", "bench", *map(str, words)], stdout=DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, *(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
        time.sleep(_POLL_SECONDS)
    if process.returncode:
        raise SystemExit(f"`{words[0]}` failed.")
    return {"Time": seconds(time.perf_counter() - start), "Memory": gigabytes(peak / 2**20)}


def _latency(recommender):
    taken = []
    for user in recommender.users[::5]:
        start = time.perf_counter()
        recommender.recommend(user)
        taken.append(1000 * (time.perf_counter() - start))
    return "; ".join(f"{each:.1f} ms" for each in np.percentile(taken, [50, 95]))
