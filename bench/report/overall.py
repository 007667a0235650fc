"""Models by datasets, with their mean ranks and a test across the datasets."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from bench.errors import InputError
from bench.report import captions
from bench.report.leaderboard import Leaderboard, Row
from bench.report.leaderboard_tables import dataset_names
from bench.report.long_table import long_table
from bench.report.table import Column, Figure, Line, Table, p_text
from bench.report.verdicts import TIED, judge, sign_of
from bench.report.view import View
from bench.run.records import protocol_of
from bench.stats.datasets import PERMUTATIONS, compare_ranks
from bench.stats.users import LEVEL


@dataclass(frozen=True, eq=False)
class Overall:
    """One task, protocol and metric on several datasets. Rows are known by their titles."""

    leaderboards: dict[str, Leaderboard]
    """By the name of their dataset."""
    metric: str
    rows: dict[str, list[Row]]
    """Best first. Those that some dataset lacks come last, and are not ranked."""
    values: pd.DataFrame
    """(rows, datasets) means over seeds."""
    ranks: pd.DataFrame
    reference: str
    p: dict[str, float]
    """For each other ranked row, the test of its mean rank against the reference's."""
    friedman_p: float


def overall_rankings(leaderboards: list[Leaderboard], view: View) -> list[Overall]:
    """One for each task, protocol and metric that has at least two models on the same two or more datasets."""
    if view.slices or view.beyond:
        raise InputError("--overall takes no --slices or --beyond. Choose its metric with --metric.")
    groups: dict[object, dict[str, Leaderboard]] = defaultdict(dict)
    for each in leaderboards:
        question = (each.test_set.task, replace(protocol_of(each.test_set), split_digest=""))
        # The same check-ins under another name are no further evidence.
        groups[question].setdefault(each.test_set.data_digest, each)
    rankings: list[Overall] = []
    for group in (list(each.values()) for each in groups.values() if len(each) > 1):
        metrics = view.metrics_of(group[0]) if view.metrics else [group[0].task.primary]
        rankings += filter(None, (_rank(group, metric, view) for metric in metrics))
    if not rankings:
        raise InputError(
            "--overall needs at least two models on the same two or more datasets, under one protocol and task. "
            "Give `run` several --dataset, or choose the datasets here with --dataset."
        )
    return rankings


def overall_records(overall: Overall) -> list[dict[str, Any]]:
    """One for each row, as plain JSON values."""
    test_set = next(iter(overall.leaderboards.values())).test_set
    records: list[dict[str, Any]] = []
    shared = {
        name: getattr(test_set, name) for name in ("protocol", "task", "target_time", "core", "negatives", "folds")
    }
    for title, (row, *_) in overall.rows.items():
        is_ranked = title in overall.ranks.index
        records.append(
            {"model": row.first.model, "label": row.first.label, **shared, "metric": overall.metric}
            | {
                "values": overall.values.loc[title].dropna().to_dict(),
                "ranks": overall.ranks.loc[title].to_dict() if is_ranked else {},
                "mean_rank": float(overall.ranks.loc[title].mean()) if is_ranked else None,
                "reference": overall.reference,
                "p": overall.p.get(title),
                "tied": is_ranked and overall.p.get(title, 1) >= LEVEL,
                "friedman_p": overall.friedman_p,
            }
        )
    return records


def overall_table(overall: Overall) -> Table:
    leaderboards = overall.leaderboards
    means = overall.ranks.mean(axis=1).to_dict()
    test_sets = [each.test_set for each in leaderboards.values()]
    metric = next(iter(leaderboards.values())).metric(overall.metric)
    distinct = sorted(set(means.values()))
    mean_ranks = {
        title: Figure(
            mean,
            p=overall.p.get(title),
            place=distinct.index(mean) + 1,
            mark=TIED if overall.p.get(title, 0) >= LEVEL else "",
        )
        for title, mean in means.items()
    }
    columns = [
        Column("mean rank", mean_ranks, digits=2, paper_title="Mean rank"),
        Column("p", {title: p_text(p) for title, p in overall.p.items()}, in_latex=False, in_csv=False),
        *(Column(name, judge(each, metric.name).figures, metric.digits) for name, each in leaderboards.items()),
    ]
    lines = []
    for title, rows in overall.rows.items():
        notes = [*map(captions.row_note, rows), "" if title in means else "not ranked, since some dataset lacks it"]
        place = str(sorted(means.values()).index(means[title]) + 1) if title in means else ""
        note = "; ".join(dict.fromkeys(filter(None, notes)))
        lines.append(Line(title, title, place, note, paper_title=rows[0].paper_title))
    return Table(
        title=f"{captions.heading(test_sets)} Overall, by {metric.title or metric.name}.",
        paper_title=f"{captions.paper_heading(test_sets)} Overall, by {metric.title or metric.name}.",
        subject="model",
        lines=lines,
        columns=columns,
        identity=captions.identity_of(test_sets) | {"metric": metric.name},
        legend=[
            _friedman_sentence(overall),
            f"{TIED} on a mean rank: it cannot be told apart from that of {overall.reference} (Nemenyi's test, which "
            f"allows for every pair; 5% level). Both tests use {PERMUTATIONS:,} permutations of each dataset's ranks, "
            "and can show little with under five datasets.",
            f"{TIED} on a dataset: it cannot be told apart from the best there ({captions.METHOD}).",
        ],
        footer=list(dict.fromkeys(captions.protocol_sentence(each) for each in leaderboards.values())),
    )


def _rank(group: list[Leaderboard], metric: str, view: View) -> Overall | None:
    leaderboards = dict(zip(dataset_names(group), group, strict=True))
    rows: dict[str, list[Row]] = defaultdict(list)
    for row in (row for each in group for row in each.rows):
        rows[row.first.title].append(row)
    values = _mean_values(
        leaderboards, metric, {(each[0].first.model, each[0].first.label): title for title, each in rows.items()}
    )
    complete = values.dropna()
    if len(complete) < 2:
        return None
    test = compare_ranks(sign_of(group[0], metric) * complete.to_numpy().T)
    ranks = pd.DataFrame(test.ranks.T, complete.index, complete.columns)
    order = ranks.mean(axis=1).sort_values(kind="stable").index.tolist()
    against = view.reference_in(group[0])
    reference = against.first.title if against else order[0]
    if reference not in order:
        raise InputError(f"{reference} is not on every dataset, so no mean rank can be tested against it.")
    p = dict(zip(complete.index, test.pair_p[complete.index.get_loc(reference)].tolist(), strict=True))
    del p[reference]
    in_order = {title: rows[title] for title in (*order, *values.index.difference(order))}
    return Overall(leaderboards, metric, in_order, values, ranks, reference, p, test.p)


def _mean_values(leaderboards: dict[str, Leaderboard], metric: str, titles: dict[tuple[str, str], str]) -> pd.DataFrame:
    """(rows, datasets) from the long table. `titles` has those of the rows by model and label."""
    results = long_table(list(leaderboards.values()))
    results = results[results["metric"] == metric]
    title = [titles[each] for each in zip(results["model"], results["label"], strict=True)]
    # Rounding keeps equal figures equal, whatever their numbers of seeds.
    means = results.assign(title=title).pivot_table("value", index="title", columns="board").round(12)
    ids = [each.test_set.id for each in leaderboards.values()]
    return means.reindex(columns=ids).set_axis(list(leaderboards), axis="columns")


def _friedman_sentence(overall: Overall) -> str:
    finding = "The ranks differ by more than chance" if overall.friedman_p < LEVEL else "The ranks may differ by chance"
    p = p_text(overall.friedman_p)
    return (
        f"{finding} over these {len(overall.leaderboards)} datasets (Friedman's test, p {p if '<' in p else f'= {p}'})."
    )
