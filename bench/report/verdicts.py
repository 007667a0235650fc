"""One column of a leaderboard: each row's figure, and whether its gap to another is more than noise.

Every mark, p-value, sentence and figure that compares the rows of a table takes its verdict from `judge_pairs`.
"""

import statistics
from dataclasses import dataclass, field, replace

from bench.report.leaderboard import Leaderboard, Row
from bench.report.table import Figure
from bench.stats.confidence_set import compare_all
from bench.stats.users import LEVEL, Difference, UserSums, differences, intervals

TIED = "†"
BETTER = "↑"
WORSE = "↓"


@dataclass(frozen=True)
class Pairs:
    """The tests of every pair of rows, by their titles, in either order."""

    user_sums: dict[str, UserSums]
    """Best first."""
    p: dict[tuple[str, str], float]
    least_gap: dict[tuple[str, str], float]

    def difference(self, one: str, other: str) -> Difference:
        """One row less the other, with the table's p-value."""
        (gap,) = differences([(self.user_sums[one], self.user_sums[other])])
        return replace(gap, p=self.p.get((one, other), 1.0))


@dataclass(frozen=True)
class Verdict:
    figures: dict[str, Figure]
    """By the title of their row."""
    reference: str = ""
    detectable_gaps: dict[str, float] = field(default_factory=dict)
    """For each other row, how large its gap to the reference has to be to count."""


def judge_pairs(leaderboard: Leaderboard, metric: str, slice_name: str = "") -> Pairs:
    """Test all rows that have this metric by user against each other, on all targets or a slice."""
    found = {row.first.title: leaderboard.user_sums(row, metric, slice_name) for row in leaderboard.rows}
    means = _means(_values(leaderboard, metric, slice_name))
    titles = sorted(filter(found.get, means), key=lambda title: -sign_of(leaderboard, metric) * means[title])
    user_sums = {title: UserSums.mean_of(found[title]) for title in titles}
    if len(titles) < 2:
        return Pairs(user_sums, {}, {})
    tests = compare_all(list(user_sums.values()))
    places = {(one, other): (i, j) for i, one in enumerate(titles) for j, other in enumerate(titles) if i != j}
    p = {pair: float(tests.p[at]) for pair, at in places.items()}
    return Pairs(user_sums, p, {pair: float(tests.least_gap[at]) for pair, at in places.items()})


def judge(leaderboard: Leaderboard, metric: str, slice_name: str = "", against: Row | None = None) -> Verdict:
    """Each row's figure and its verdict against the best, or against a given row, on all targets or a slice."""
    values = _values(leaderboard, metric, slice_name)
    sign = sign_of(leaderboard, metric)
    means = _means(values)
    if not means:
        return Verdict({})
    order = sorted({sign * mean for mean in means.values()}, reverse=True)
    reference = against.first.title if against else max(means, key=lambda title: sign * means[title])
    pairs = judge_pairs(leaderboard, metric, slice_name)
    user_sums = pairs.user_sums
    bounds = dict(zip(user_sums, intervals(list(user_sums.values())), strict=True)) if user_sums else {}

    def figure(title: str) -> Figure:
        p = pairs.p.get((title, reference))
        mark = ""
        if p is not None and p >= LEVEL:
            mark = TIED
        elif p is not None and against:
            mark = BETTER if sign * means[title] > sign * means[reference] else WORSE
        spread = statistics.stdev(values[title]) if len(values[title]) > 1 else None
        return Figure(means[title], spread, bounds.get(title), p, order.index(sign * means[title]) + 1, mark)

    gaps = {title: gap for (title, other), gap in pairs.least_gap.items() if other == reference}
    return Verdict({title: figure(title) for title in means}, reference, gaps)


def _values(leaderboard: Leaderboard, metric: str, slice_name: str) -> dict[str, list[float]]:
    """Each seed's figure, for the rows that have one."""
    if slice_name:
        found = {row.first.title: leaderboard.user_sums(row, metric, slice_name) for row in leaderboard.rows}
        return {title: [each.value for each in seeds] for title, seeds in found.items() if seeds}
    return {row.first.title: values for row in leaderboard.rows if (values := row.values(metric))}


def _means(values: dict[str, list[float]]) -> dict[str, float]:
    return {title: statistics.fmean(seeds) for title, seeds in values.items()}


def sign_of(leaderboard: Leaderboard, metric: str) -> int:
    """The factor that makes a higher value the better one."""
    return -1 if leaderboard.metric(metric).lower_is_better else 1
