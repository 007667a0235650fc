"""The shipped boards and studies, and differences between their rows."""

from dataclasses import dataclass
from functools import cache

from bench.evaluate.significance import LEVEL, Tally, differences, holm
from bench.report.sheet import p_text
from bench.report.standings import Row, Standings, stored_standings
from bench.run.shipped import shipped_store

Table = list[dict[str, str]]


@dataclass(frozen=True)
class Gap:
    value: float
    interval: tuple[float, float]
    p: float

    @property
    def cells(self) -> dict[str, str]:
        interval = " to ".join(f"{end:+.4f}" for end in self.interval)
        return {"Difference": f"{self.value:+.4f}", "95% interval": interval, "p": p_text(self.p)}

    def worded(self, ahead: str = "held", behind: str = "not held", within_noise: str = "undecided") -> str:
        return within_noise if self.p >= LEVEL else ahead if self.value > 0 else behind


@cache
def boards() -> list[Standings]:
    return stored_standings(shipped_store(), (), (), None)


def board(task: str, protocol: str = "strict") -> Standings:
    asked = ("nyc", task, protocol, False)
    (found,) = (
        it for it in boards() if (it.board.dataset, it.board.task, it.board.protocol, it.board.target_time) == asked
    )
    return found


def gaps(standings: Standings, row: Row, others: list[Row], metric: str) -> list[Gap]:
    """`row` less each of the others on test data, with Holm's correction among them."""
    own, *theirs = (Tally.mean_of(standings.tallies(each, metric)) for each in [row, *others])
    found = differences([(own, each) for each in theirs])
    return [Gap(each.value, each.interval, p) for each, p in zip(found, holm([each.p for each in found]), strict=True)]
