"""One column of a leaderboard: each row's figure, and whether its gap to another is more than noise.

Every mark, p-value, sentence and figure that compares the rows of a table takes its verdict from `judge_pairs`.
"""

import statistics
from dataclasses import dataclass, field, replace

from bench.evaluate.beyond import LOWER_IS_BETTER
from bench.report.leaderboard import Leaderboard, Row
from bench.report.table import Figure
from bench.stats.confidence_set import compare_all
from bench.stats.users import LEVEL, Difference, UserSums, differences, intervals

TIED, BETTER, WORSE = "†", "↑", "↓"


@dataclass(frozen=True)
class Pairs:
    """The tests of every pair of rows, by their titles, in either order."""

    tallies: dict[str, UserSums]
    """Best first."""
    p: dict[tuple[str, str], float]
    least_gap: dict[tuple[str, str], float]

    def difference(self, one: str, other: str) -> Difference:
        """One row less the other, with the table's p-value."""
        (gap,) = differences([(self.tallies[one], self.tallies[other])])
        return replace(gap, p=self.p.get((one, other), 1.0))


@dataclass(frozen=True)
class Verdict:
    figures: dict[str, Figure]
    """By the title of their row."""
    reference: str = ""
    detectable_gaps: dict[str, float] = field(default_factory=dict)
    """For each other row, how large its gap to the reference has to be to count."""


def judge_pairs(leaderboard: Leaderboard, metric: str, part: str = "") -> Pairs:
    """Test all rows that have this metric by user against each other, on all targets or a slice."""
    found = {row.first.title: leaderboard.tallies(row, metric, part) for row in leaderboard.rows}
    means = _means(_values(leaderboard, metric, part))
    titles = sorted(filter(found.get, means), key=lambda title: -_sign(metric) * means[title])
    tallies = {title: UserSums.mean_of(found[title]) for title in titles}
    if len(titles) < 2:
        return Pairs(tallies, {}, {})
    tests = compare_all(list(tallies.values()))
    places = {(one, other): (i, j) for i, one in enumerate(titles) for j, other in enumerate(titles) if i != j}
    p = {pair: float(tests.p[at]) for pair, at in places.items()}
    return Pairs(tallies, p, {pair: float(tests.least_gap[at]) for pair, at in places.items()})


def judge(leaderboard: Leaderboard, metric: str, part: str = "", against: Row | None = None) -> Verdict:
    """Each row's figure and its verdict against the best, or against a given row, on all targets or a slice."""
    values, sign = _values(leaderboard, metric, part), _sign(metric)
    means = _means(values)
    if not means:
        return Verdict({})
    order = sorted({sign * mean for mean in means.values()}, reverse=True)
    reference = against.first.title if against else max(means, key=lambda title: sign * means[title])
    pairs = judge_pairs(leaderboard, metric, part)
    tallies = pairs.tallies
    bounds = dict(zip(tallies, intervals(list(tallies.values())), strict=True)) if tallies else {}

    def figure(title: str) -> Figure:
        p, mark = pairs.p.get((title, reference)), ""
        if p is not None and p >= LEVEL:
            mark = TIED
        elif p is not None and against:
            mark = BETTER if sign * means[title] > sign * means[reference] else WORSE
        spread = statistics.stdev(values[title]) if len(values[title]) > 1 else None
        return Figure(means[title], spread, bounds.get(title), p, order.index(sign * means[title]) + 1, mark)

    gaps = {title: gap for (title, other), gap in pairs.least_gap.items() if other == reference}
    return Verdict({title: figure(title) for title in means}, reference, gaps)


def _values(leaderboard: Leaderboard, metric: str, part: str) -> dict[str, list[float]]:
    """Each seed's figure, for the rows that have one."""
    if part:
        found = {row.first.title: leaderboard.tallies(row, metric, part) for row in leaderboard.rows}
        return {title: [tally.value for tally in seeds] for title, seeds in found.items() if seeds}
    return {row.first.title: values for row in leaderboard.rows if (values := row.values(metric))}


def _means(values: dict[str, list[float]]) -> dict[str, float]:
    return {title: statistics.fmean(seeds) for title, seeds in values.items()}


def _sign(metric: str) -> int:
    return -1 if metric in LOWER_IS_BETTER else 1
