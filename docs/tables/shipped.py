"""The shipped boards and studies, and differences between their rows."""

from functools import cache

from bench.evaluate.significance import LEVEL, Difference, Tally, differences
from bench.report.sheet import p_text
from bench.report.standings import Row, Standings, stored_standings
from bench.report.studies import studies_with_standings
from bench.report.verdicts import judge_pairs
from bench.run.shipped import shipped_store
from bench.study.studies import Study

Table = list[dict[str, str]]
PROTOCOLS = ("published", "strict")
HGL_COLUMNS = {"MRR": ("next", "mrr"), "Acc@5": ("next", "acc@5"), "Acc@10": ("next", "acc@10")}


@cache
def boards() -> list[Standings]:
    return stored_standings(shipped_store(), (), (), None)


def board(task: str, protocol: str = "strict", dataset: str = "nyc", target_time: bool = False) -> Standings:
    asked = (dataset, task, protocol, target_time)
    (found,) = (
        it for it in boards() if (it.board.dataset, it.board.task, it.board.protocol, it.board.target_time) == asked
    )
    return found


@cache
def studies(kind: str, model: str) -> list[tuple[Study, Standings]]:
    return [
        (study, standings)
        for study, found in studies_with_standings(shipped_store())
        if (study.kind, study.model) == (kind, model)
        for standings in found
    ]


def gaps(standings: Standings, row: Row, others: list[Row], metric: str) -> list[Difference]:
    """`row` less each of the others, with the p-values of the whole table."""
    pairs = judge_pairs(standings, metric)
    return [pairs.difference(row.first.title, each.first.title) for each in others]


def planned_gap(standings: Standings, row: Row, other: Row, metric: str, part: str = "") -> Difference:
    """`row` less another, by a test of that pair alone. The pair must have been chosen without the test data."""
    one, two = (Tally.mean_of(standings.tallies(each, metric, part)) for each in (row, other))
    return differences([(one, two)])[0]


def gap_cells(gap: Difference) -> dict[str, str]:
    interval = " to ".join(f"{end:+.4f}" for end in gap.interval)
    return {"Difference": f"{gap.value:+.4f}", "95% interval": interval, "p": p_text(gap.p)}


def worded(gap: Difference, ahead: str = "held", behind: str = "not held", within_noise: str = "undecided") -> str:
    return within_noise if gap.p >= LEVEL else ahead if gap.value > 0 else behind
