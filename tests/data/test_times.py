"""Times in any supported form are read back equal, or refused."""

import datetime
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from bench.data.datasets import load_dataset
from bench.data.source import Source
from bench.errors import InputError

DATES = [
    "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m/%d/%y", "%d.%m.%y",
    "%y-%m-%d", "%d %B %Y", "%b %d, %Y", "%d-%b-%Y", "%a, %d %b %Y", "%Y%m%d",
]  # fmt: skip
CLOCKS = {" %H:%M:%S": "s", " %H:%M": "min", " %I:%M:%S %p": "s", " %I:%M %p": "min", " %H:%M:%S.%f": "s", "": "D"}
FORMS = {date + clock: unit for date in DATES for clock, unit in CLOCKS.items()} | {
    "%Y-%m-%dT%H:%M:%S": "s",
    "%Y-%m-%dT%H:%M:%SZ": "s",
    "%Y-%m-%d %H:%M:%S UTC": "s",
    "%Y-%m-%dT%H:%M:%S+05:30": "s",
    "%Y-%m-%d %H:%M:%S -0400": "s",
    "%a %b %d %H:%M:%S +0000 %Y": "s",
    "%Y%m%d%H%M%S": "s",
    "%Y%m%dT%H%M%SZ": "s",
    "%Y%m%d%H%M": "min",
    "%Y%m%d%H": "h",
    "%y%m%d%H%M": "min",
    "%y%m%d%H%M%S": "s",
}
NUMBERS = {
    "seconds": lambda seconds: seconds,
    "fractions": lambda seconds: seconds + 0.25,
    "milliseconds": lambda seconds: seconds * 1000,
    "nanoseconds": lambda seconds: seconds * 10**9 + 500_000_000,
    "day numbers": lambda seconds: seconds / 86_400 + 25_569,
}


def _written(form, rng):
    """Some times between 2005 and today, over an hour to a few years, and their text."""
    span = int(np.exp(rng.uniform(np.log(3600), np.log(1e8))))
    today = int(datetime.datetime.now(datetime.UTC).timestamp())
    seconds = rng.integers(1_104_537_600, today - span) + rng.integers(span, size=rng.choice([12, 60]))
    if form in NUMBERS:
        return seconds, NUMBERS[form](seconds).astype(str)
    times = pd.to_datetime(seconds, unit="s").floor(FORMS[form])
    return times.to_numpy("datetime64[s]").astype(np.int64), times.strftime(form)


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(2, 40))])
def test_times_are_read_back_equal_or_refused(seed):
    rng, outcomes = np.random.default_rng(seed), Counter()
    for form in [*FORMS, *NUMBERS]:
        seconds, text = _written(form, rng)
        try:
            log = load_dataset(
                Source(pd.DataFrame({"user": 1, "poi": range(len(text)), "time": text})), quietly=True
            ).log
        except InputError as error:
            outcomes["--dates" in str(error)] += 1
            continue
        assert sorted(log.time + log.offset) == sorted(seconds), (form, text[0])
    assert not outcomes[False], "Every refusal names the option that settles it."
    assert outcomes[True] < len(FORMS) / 3
