"""What to show of the stored leaderboards."""

from collections.abc import Sequence
from dataclasses import dataclass

from bench.errors import InputError, unknown_name
from bench.evaluate.metric import BaseMetric
from bench.evaluate.metrics.lists import BEYOND
from bench.report.leaderboard import Leaderboard, Row, check_names, with_metrics

_METRICS_SIDE_BY_SIDE = 3


@dataclass(frozen=True, kw_only=True)
class View:
    models: Sequence[str] = ()
    metrics: Sequence[BaseMetric] = ()
    against: str | None = None
    """The row that the others are tested against, in place of the best."""
    proposed: str | None = None
    """The row whose improvement over the others a LaTeX table shows."""
    slices: bool = False
    beyond: bool = False
    side_by_side: bool = False

    def select(self, leaderboards: list[Leaderboard]) -> list[Leaderboard]:
        """The chosen rows, on the leaderboards that have any of them and any of the chosen metrics."""
        named = [*self.models, *filter(None, [self.against, self.proposed])]
        check_names(leaderboards, named)
        if self.models:
            leaderboards = [each.only(named) for each in leaderboards]
        known = {name for each in leaderboards for name in each.metric_names}
        leaderboards = with_metrics(leaderboards, self.metrics)
        for metric in self.metrics:
            if not any(metric.name in each.metric_names for each in leaderboards):
                raise unknown_name("metric for these results", metric.name, known)
        leaderboards = [each for each in leaderboards if each.rows and self.metrics_of(each)]
        if self.slices:
            leaderboards = [each for each in leaderboards if each.test_set.slice_names]
        if not leaderboards:
            raise InputError("No stored result has these figures. Those from format 1 lack some: run them again.")
        return leaderboards

    def metrics_of(self, leaderboard: Leaderboard) -> list[str]:
        wanted = [metric.name for metric in self.metrics]
        if self.beyond:
            wanted += [metric.name for metric in BEYOND]
        elif not wanted:
            wanted += leaderboard.task.shown[: _METRICS_SIDE_BY_SIDE if self.side_by_side else None]
        return [name for name in dict.fromkeys(wanted) if name in leaderboard.metric_names]

    def reference_in(self, leaderboard: Leaderboard) -> Row | None:
        return leaderboard.find(self.against) if self.against else None
