"""Two rows of a leaderboard, compared overall and by slice."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from bench.errors import InputError, unknown_name
from bench.evaluate.metric import BaseMetric
from bench.report import captions
from bench.report.leaderboard import Leaderboard, Row, check_names, with_metrics
from bench.report.numbers import counted
from bench.report.table import Column, Figure, Line, Table, interval_text, p_text
from bench.report.verdicts import TIED, judge_pairs
from bench.run.records import protocol_of
from bench.stats.users import LEVEL, UserSums, differences, holm


def compare_rows(
    leaderboards: list[Leaderboard], a: str, b: str, metric: BaseMetric | None
) -> tuple[list[Leaderboard], list[dict[str, Any]]]:
    """The leaderboards that have both rows, and for each a record for all targets and one for each slice."""
    check_names(leaderboards, [a, b])
    leaderboards = [each for each in leaderboards if each.find(a) and each.find(b)]
    if not leaderboards:
        raise InputError(f"No leaderboard has both {a} and {b}. Run them on the same data, protocol and task.")
    leaderboards = with_metrics(leaderboards, [metric] if metric else [])
    pairs = [(each, one, other) for each in leaderboards if (one := each.find(a)) and (other := each.find(b))]
    records = [record for pair in pairs for record in _compare(*pair, metric.name if metric else pair[0].task.primary)]
    if not records:
        known = {name for each, *rows in pairs for name in each.metric_names if _both(each, rows, name, "")}
        raise unknown_name("metric to compare", metric.name if metric else "", known)
    return leaderboards, records


def _both(
    leaderboard: Leaderboard, rows: Sequence[Row], metric: str, slice_name: str
) -> tuple[UserSums, UserSums] | None:
    if metric not in leaderboard.metric_names:
        return None
    one, other = (leaderboard.user_sums(row, metric, slice_name) for row in rows)
    return (UserSums.mean_of(one), UserSums.mean_of(other)) if one and other else None


def _compare(leaderboard: Leaderboard, one: Row, other: Row, metric: str) -> list[dict[str, Any]]:
    test_set = leaderboard.test_set
    sizes = {"": len(test_set.query)} | dict(
        zip(test_set.slice_names, test_set.slices.sum(axis=1).tolist(), strict=True)
    )
    pairs = {slice_name: pair for slice_name in sizes if (pair := _both(leaderboard, (one, other), metric, slice_name))}
    if not pairs:
        return []
    found = [differences([pair])[0] for pair in pairs.values()]
    titles = (one.first.title, other.first.title)
    on_test_set = [judge_pairs(leaderboard, metric, slice_name).p.get(titles, 1.0) for slice_name in pairs]
    # The slices are also a family among themselves, since a reader looks at all of them.
    among_slices = [found[0].p, *holm([each.p for each in found[1:]])]
    shared = {name: getattr(test_set, name) for name in ("dataset", "protocol", "task", "target_time")}
    shared |= {"board": test_set.id, "metric": metric, "a": one.first.title, "b": other.first.title}
    return [
        shared
        | {
            "slice": slice_name or "all",
            "targets": sizes[slice_name],
            "value_a": pair[0].value,
            "value_b": pair[1].value,
        }
        | {"difference": gap.value, "low": gap.interval[0], "high": gap.interval[1], "p": gap.p}
        | {"p_holm": p_holm, "p_adjusted": max(p_test_set, p_holm) if slice_name else p_test_set}
        for (slice_name, pair), gap, p_test_set, p_holm in zip(
            pairs.items(), found, on_test_set, among_slices, strict=True
        )
    ]


def comparison_tables(leaderboards: list[Leaderboard], records: list[dict[str, Any]]) -> list[Table]:
    by_id = {each.test_set.id: each for each in leaderboards}
    return [
        _table(by_id[test_set], list(group)) for test_set, group in groupby(records, lambda record: record["board"])
    ]


def _table(leaderboard: Leaderboard, records: list[dict[str, Any]]) -> Table:
    overall = records[0]
    by_slice = {record["slice"]: record for record in records}
    a = overall["a"]
    b = overall["b"]
    metric = overall["metric"]
    rows = [row for row in leaderboard.rows if row.first.title in (a, b)]

    protocol = protocol_of(leaderboard.test_set).title
    seeds = " and ".join(sorted({counted(len(row.results), "seed") for row in rows}))

    def column(title: str, cell: Any, **options: Any) -> Column:
        return Column(title, {name: cell(record) for name, record in by_slice.items()}, **options)

    def gap(record: dict[str, Any]) -> Figure:
        mark = TIED if record["p_adjusted"] >= LEVEL else ""
        return Figure(record["difference"], None, (record["low"], record["high"]), record["p_adjusted"], mark=mark)

    finding = f"{a} and {b} cannot be told apart"
    if overall["p_adjusted"] < LEVEL:
        ahead = (overall["difference"] > 0) != leaderboard.metric(metric).lower_is_better
        finding = f"{a} is {'better' if ahead else 'worse'} than {b}"
    return Table(
        title=f"{captions.heading([leaderboard.test_set])} By {metric}, {finding}.",
        subject="slice",
        lines=[Line(name, name) for name in by_slice],
        columns=[
            column("targets", lambda record: Figure(record["targets"]), digits=0),
            column(a, lambda record: Figure(record["value_a"])),
            column(b, lambda record: Figure(record["value_b"])),
            column("difference", gap),
            column("95% interval", lambda record: interval_text((record["low"], record["high"])), in_csv=False),
            column("p", lambda record: p_text(record["p_adjusted"]), in_csv=False),
        ],
        identity=captions.identity_of([leaderboard.test_set]) | {"metric": metric},
        legend=[
            f"The difference is {a} less {b}. {TIED}: within noise, by the leaderboard's own test ({captions.METHOD}). "
            "A slice must also pass Holm's correction over the slices. The interval is that of this pair alone.",
            *captions.explanations(list(by_slice)),
        ],
        footer=[
            *(f"{row.first.title}: {note}." for row in rows if (note := captions.row_note(row))),
            f"Protocol {protocol}, {captions.tuning_of(rows)}, {seeds}. The test holds for these fits.",
        ],
    )
