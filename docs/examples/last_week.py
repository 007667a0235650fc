"""A protocol of your own: `run markov --dataset demo --protocol docs/examples/last_week.py`."""

import numpy as np
import pandas as pd

from bench.protocol import TEST, TRAIN, VALIDATION, Protocol, Rows, drop_repeats


def drop_night(rows: Rows) -> None:
    hour = rows.frame()["local_time"].dt.hour
    rows.drop("check-ins between 2:00 and 5:00", hour.between(2, 4))


def split(rows: Rows) -> np.ndarray:
    time = rows.frame()["time"]
    weeks_left = (time.max() - time) // pd.Timedelta(weeks=1)
    return np.select([weeks_left == 0, weeks_left == 1], [TEST, VALIDATION], TRAIN)


LAST_WEEK = Protocol(
    name="last-week",
    summary="the last week tests, and the one before validates",
    filters=[drop_repeats, drop_night],
    split=split,
)
