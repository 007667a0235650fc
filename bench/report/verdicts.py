"""One column of a leaderboard: each row's figure, and whether its gap to the reference is more than noise."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace

from bench.evaluate.beyond import LOWER_IS_BETTER
from bench.evaluate.significance import LEVEL, Difference, Tally, detectable_gap, differences, holm, intervals
from bench.report.sheet import Figure
from bench.report.standings import Row, Standings

TIED, BETTER, WORSE = "†", "↑", "↓"


@dataclass(frozen=True)
class Verdict:
    figures: dict[str, Figure]
    """By the title of their row."""
    reference: str = ""
    detectable_gap: float | None = None


def family_of_differences(pairs: Sequence[tuple[Tally, Tally]]) -> list[Difference]:
    """Each first less its second, with Holm's correction among them."""
    found = differences(pairs)
    return [replace(each, p=p) for each, p in zip(found, holm([each.p for each in found]), strict=True)]


def judge(standings: Standings, metric: str, part: str = "", against: Row | None = None) -> Verdict:
    """Test each row against the best, or a given one, on all targets or a slice. The column is one family."""
    sign = -1 if metric in LOWER_IS_BETTER else 1
    seeds = {row.first.title: each for row in standings.rows if (each := standings.tallies(row, metric, part))}
    values = {title: [tally.value for tally in each] for title, each in seeds.items()}
    if not part:
        values = {row.first.title: found for row in standings.rows if (found := row.values(metric))}
    means = {title: statistics.fmean(each) for title, each in values.items()}
    if not means:
        return Verdict({})
    order = sorted({sign * mean for mean in means.values()}, reverse=True)
    reference = against.first.title if against else max(means, key=lambda title: sign * means[title])
    tallies = {title: Tally.mean_of(each) for title, each in seeds.items()}
    bounds = dict(zip(tallies, intervals(list(tallies.values())), strict=True)) if tallies else {}
    others = [title for title in tallies if title != reference and reference in tallies]
    gaps = family_of_differences([(tallies[title], tallies[reference]) for title in others])
    adjusted = {title: gap.p for title, gap in zip(others, gaps, strict=True)}

    def figure(title: str) -> Figure:
        p, mark = adjusted.get(title), ""
        if p is not None and p >= LEVEL:
            mark = TIED
        elif p is not None and against:
            mark = BETTER if sign * means[title] > sign * means[reference] else WORSE
        spread = statistics.stdev(values[title]) if len(values[title]) > 1 else None
        return Figure(means[title], spread, bounds.get(title), p, order.index(sign * means[title]) + 1, mark)

    gap = detectable_gap(gaps, tallies[reference]) if reference in tallies else None
    return Verdict({title: figure(title) for title in means}, reference, gap)
