"""How far a retrained model may be from its stored row.

On another CPU, or with other threads, a fit drifts from its stored twin, at worst as far as another seed's would.
"""

import statistics

import numpy as np

from bench.check.outcome import Outcome, Status
from bench.report.captions import title_of
from bench.report.leaderboard import Leaderboard, Row
from bench.run.records import Result
from bench.stats.users import UserSums

_DEVIATIONS = 4
_SWAPS = 2
"""Targets whose near-ties may fall the other way, even in a model without randomness."""
_BELIEVABLE_GAIN = 0.1


def judge_row(leaderboard: Leaderboard, row: Row, fresh: list[Result]) -> Outcome:
    """The primary metric of these fits, against that of the stored ones with the same seeds."""
    test_set, metric = leaderboard.test_set, leaderboard.task.primary
    if unfinished := [each for each in fresh if each.status != "ok"]:
        result = unfinished[0]
        return Outcome("model", title_of(test_set), row.first.title, "failed", f"{result.status}: {result.reason}")
    twins = [each for each in row.results if each.seed < len(fresh)] or row.results
    stored, now = (statistics.fmean(each.metrics[metric] for each in results) for results in (twins, fresh))
    noise = _seed_spread(leaderboard.user_sums(row, metric)) * (1 / len(twins) + 1 / len(fresh)) ** 0.5
    tolerance = max(_DEVIATIONS * noise, _SWAPS / len(test_set.query))
    status = _status(stored, now, tolerance)
    detail = "A gain this large is more often a leak than progress. Run `audit`." if status == "too good" else ""
    return Outcome("model", title_of(test_set), row.first.title, status, detail, metric, stored, now, tolerance)


def _status(stored: float, now: float, tolerance: float) -> Status:
    change = now - stored
    if abs(change) <= tolerance:
        return "same" if abs(change) < 1e-9 else "within noise"
    if change < 0:
        return "dropped"
    return "better" if change <= max(2 * tolerance, _BELIEVABLE_GAIN * stored) else "too good"


def _seed_spread(seeds: list[UserSums]) -> float:
    """A few seeds' figures can agree by luck, so the spread is never less than their users' own spreads add up to."""
    shares = np.array([(each.sums - each.value * each.counts) / each.counts.sum() for each in seeds])
    if len(seeds) == 1:
        return float(np.linalg.norm(shares)) / 2  # None was measured. Half the standard error over users stands in.
    return max(statistics.stdev(each.value for each in seeds), float(shares.var(axis=0, ddof=1).sum()) ** 0.5)
