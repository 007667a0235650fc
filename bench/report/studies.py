"""Ablations and sweeps, as tables and plain records."""

import statistics
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from bench.protocol.tasks import TASKS
from bench.report import captions
from bench.report.leaderboard import Leaderboard, make_leaderboard
from bench.report.leaderboard_tables import leaderboard_tables
from bench.report.table import Column, Figure, Line, Table
from bench.report.verdicts import judge_pairs
from bench.report.view import View
from bench.run.store import Store
from bench.study.studies import FULL, Study, stored_studies


def studies_with_leaderboards(store: Store) -> list[tuple[Study, list[Leaderboard]]]:
    """The stored studies that have results."""
    return [
        (study, found)
        for study, study_store in stored_studies(store)
        if (found := study_leaderboard(study, study_store))
    ]


def study_leaderboard(study: Study, study_store: Store) -> list[Leaderboard]:
    test_sets = sorted(
        study_store.test_sets(),
        key=lambda test_set: (test_set.dataset, test_set.protocol, TASKS[test_set.task].scores_pairs),
    )
    leaderboards = (
        make_leaderboard(test_set, [r for r in study_store.results(test_set) if r.label in study.variants])
        for test_set in test_sets
    )
    return [leaderboard for leaderboard in leaderboards if leaderboard.rows]


def study_records(study: Study, leaderboard: Leaderboard) -> list[dict[str, Any]]:
    """One for each variant. An ablation's has its test figure less the full model's; a sweep's, validation figures."""
    test_set = leaderboard.test_set
    rows = {row.first.label: row for row in leaderboard.rows}
    metric = TASKS[test_set.task].primary
    records = list[dict[str, Any]]()
    shared = {"model": study.model, "dataset": test_set.dataset, "protocol": test_set.protocol, "task": test_set.task}
    for label in filter(rows.__contains__, study.variants):
        row = rows[label]
        seeds = [result.validation if study.kind == "sweep" else result.metrics for result in row.results]
        values = {name: [each[name] for each in seeds] for name in seeds[0]}
        records.append(
            shared
            | {"variant": label, "changes": study.variants[label], "seeds": len(seeds), "metric": metric}
            | {"metrics": {name: statistics.fmean(each) for name, each in values.items()}}
            | {"spread": {name: statistics.stdev(each) if each[1:] else None for name, each in values.items()}}
        )
    if study.kind == "ablation" and FULL in rows:
        pairs = judge_pairs(leaderboard, metric)
        for record in (each for each in records if each["variant"] != FULL):
            gap = pairs.difference(rows[record["variant"]].first.title, rows[FULL].first.title)
            record |= {"difference": gap.value, "low": gap.interval[0], "high": gap.interval[1]}
            record |= {"p_adjusted": gap.p, "p_holm": gap.p}
    return records


def study_tables(study: Study, leaderboards: Sequence[Leaderboard]) -> list[Table]:
    return [(_ablation_table if study.kind == "ablation" else _sweep_table)(study, each) for each in leaderboards]


def _ablation_table(study: Study, leaderboard: Leaderboard) -> Table:
    titles = {row.first.label: row.first.title for row in leaderboard.rows}
    (table,) = leaderboard_tables([leaderboard], View(against=titles.get(FULL)))
    gaps = {
        titles[each["variant"]]: Figure(each["difference"])
        for each in study_records(study, leaderboard)
        if "difference" in each
    }
    columns = [*table.columns[:1], Column("change", gaps), *table.columns[1:]]
    notes = {row.first.note for row in leaderboard.rows if row.first.note}
    footer = [f"{study.model}: {note}." for note in sorted(notes)]
    if any(row.outdated for row in leaderboard.rows):
        footer.append("Some rows are from older code.")
    return replace(
        table,
        title=f"Ablation of {study.model}. {table.title}",
        paper_title=f"Ablation of {study.model}. {table.paper_title}",
        subject="variant",
        improvement=None,
        lines=[Line(titles[label], label) for label in study.variants if label in titles],
        columns=[column for column in columns if column.title not in ("tuning", "score s", "peak MB")],
        footer=[*footer, *table.footer],
    )


def _sweep_table(study: Study, leaderboard: Leaderboard) -> Table:
    test_set = leaderboard.test_set
    records = study_records(study, leaderboard)
    columns = []
    for name in TASKS[test_set.task].shown[:3]:
        best = max((each["metrics"][name] for each in records), default=0)
        cells = {
            each["variant"]: Figure(
                each["metrics"][name], each["spread"][name], place=int(each["metrics"][name] == best)
            )
            for each in records
        }
        columns.append(Column(name, cells, paper_title=leaderboard.metric(name).title))
    return Table(
        title=f"Sweep of {study.model}, on validation data. {captions.heading([test_set])}",
        subject="settings",
        lines=[Line(each["variant"], each["variant"]) for each in records],
        columns=columns,
        identity={"model": study.model} | captions.identity_of([test_set]),
        absences=[f"{result.title} {result.status}: {result.reason}" for result in leaderboard.absent],
        footer=[f"Protocol {test_set.protocol}, {captions.seeds_of(leaderboard.rows)}."] if records else [],
    )
