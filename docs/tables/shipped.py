"""The shipped boards and studies, and differences between their rows."""

from functools import cache

from bench.report.leaderboard import Leaderboard, Row
from bench.report.stored import stored_leaderboards
from bench.report.studies import studies_with_leaderboards
from bench.report.table import p_text
from bench.report.verdicts import judge_pairs
from bench.run.shipped import shipped_store
from bench.stats.users import LEVEL, Difference, UserSums, differences
from bench.study.studies import Study

Table = list[dict[str, str]]
PROTOCOLS = ("published", "strict")
HGL_COLUMNS = {"MRR": ("next", "mrr"), "Acc@5": ("next", "acc@5"), "Acc@10": ("next", "acc@10")}


@cache
def test_sets() -> list[Leaderboard]:
    return stored_leaderboards(shipped_store(), (), (), None)


def board(task: str, protocol: str = "strict", dataset: str = "nyc", target_time: bool = False) -> Leaderboard:
    asked = (dataset, task, protocol, target_time)
    (found,) = (
        it
        for it in test_sets()
        if (it.test_set.dataset, it.test_set.task, it.test_set.protocol, it.test_set.target_time) == asked
    )
    return found


@cache
def studies(kind: str, model: str) -> list[tuple[Study, Leaderboard]]:
    return [
        (study, leaderboard)
        for study, found in studies_with_leaderboards(shipped_store())
        if (study.kind, study.model) == (kind, model)
        for leaderboard in found
    ]


def gaps(leaderboard: Leaderboard, row: Row, others: list[Row], metric: str) -> list[Difference]:
    """`row` less each of the others, with the p-values of the whole table."""
    pairs = judge_pairs(leaderboard, metric)
    return [pairs.difference(row.first.title, each.first.title) for each in others]


def planned_gap(leaderboard: Leaderboard, row: Row, other: Row, metric: str, part: str = "") -> Difference:
    """`row` less another, by a test of that pair alone. The pair must have been chosen without the test data."""
    one, two = (UserSums.mean_of(leaderboard.user_sums(each, metric, part)) for each in (row, other))
    return differences([(one, two)])[0]


def gap_cells(gap: Difference) -> dict[str, str]:
    interval = " to ".join(f"{end:+.4f}" for end in gap.interval)
    return {"Difference": f"{gap.value:+.4f}", "95% interval": interval, "p": p_text(gap.p)}


def worded(gap: Difference, ahead: str = "held", behind: str = "not held", within_noise: str = "undecided") -> str:
    return within_noise if gap.p >= LEVEL else ahead if gap.value > 0 else behind
