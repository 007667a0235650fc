"""Ablations and sweeps, as sheets and plain records."""

import statistics
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from bench.evaluate.metrics import PRIMARY
from bench.report import captions
from bench.report.leaderboards import SHOWN_METRICS, View, leaderboard_sheets
from bench.report.sheet import Column, Figure, Line, Sheet
from bench.report.standings import Standings, make_standings
from bench.report.verdicts import judge_pairs
from bench.run.store import Store
from bench.study.studies import FULL, Study, stored_studies


def studies_with_standings(store: Store) -> list[tuple[Study, list[Standings]]]:
    """The stored studies that have results."""
    return [(study, found) for study, shelf in stored_studies(store) if (found := study_standings(study, shelf))]


def study_standings(study: Study, shelf: Store) -> list[Standings]:
    boards = sorted(shelf.boards(), key=lambda board: (board.dataset, board.protocol, board.task == "ctr"))
    tables = (make_standings(board, [r for r in shelf.results(board) if r.label in study.variants]) for board in boards)
    return [standings for standings in tables if standings.rows]


def study_records(study: Study, standings: Standings) -> list[dict[str, Any]]:
    """One for each variant. An ablation's has its test figure less the full model's; a sweep's, validation figures."""
    board, rows = standings.board, {row.first.label: row for row in standings.rows}
    metric, records = PRIMARY[board.task], list[dict[str, Any]]()
    shared = {"model": study.model, "dataset": board.dataset, "protocol": board.protocol, "task": board.task}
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
        pairs = judge_pairs(standings, metric)
        for record in (each for each in records if each["variant"] != FULL):
            gap = pairs.difference(rows[record["variant"]].first.title, rows[FULL].first.title)
            record |= {"difference": gap.value, "low": gap.interval[0], "high": gap.interval[1]}
            record |= {"p_adjusted": gap.p, "p_holm": gap.p}
    return records


def study_sheets(study: Study, tables: Sequence[Standings]) -> list[Sheet]:
    return [(_ablation_sheet if study.kind == "ablation" else _sweep_sheet)(study, each) for each in tables]


def _ablation_sheet(study: Study, standings: Standings) -> Sheet:
    titles = {row.first.label: row.first.title for row in standings.rows}
    (sheet,) = leaderboard_sheets([standings], View(against=titles.get(FULL)))
    gaps = {
        titles[each["variant"]]: Figure(each["difference"])
        for each in study_records(study, standings)
        if "difference" in each
    }
    columns = [*sheet.columns[:1], Column("change", gaps), *sheet.columns[1:]]
    notes = {row.first.note for row in standings.rows if row.first.note}
    return replace(
        sheet,
        title=f"Ablation of {study.model}. {sheet.title}",
        subject="variant",
        lines=[Line(titles[label], label) for label in study.variants if label in titles],
        columns=[column for column in columns if column.title not in ("tuning", "score s", "peak MB")],
        footer=[
            *(f"{study.model}: {note}." for note in sorted(notes)),
            *["Some rows are from older code."] * any(row.outdated for row in standings.rows),
            *sheet.footer,
        ],
    )


def _sweep_sheet(study: Study, standings: Standings) -> Sheet:
    board, records, columns = standings.board, study_records(study, standings), []
    for name in SHOWN_METRICS[board.task][:3]:
        best = max((each["metrics"][name] for each in records), default=0)
        cells = {
            each["variant"]: Figure(
                each["metrics"][name], each["spread"][name], place=int(each["metrics"][name] == best)
            )
            for each in records
        }
        columns.append(Column(name, cells))
    return Sheet(
        title=f"Sweep of {study.model}, on validation data. {captions.heading([board])}",
        subject="settings",
        lines=[Line(each["variant"], each["variant"]) for each in records],
        columns=columns,
        identity={"model": study.model} | captions.identity_of([board]),
        absences=[f"{result.title} {result.status}: {result.reason}" for result in standings.absent],
        footer=[f"Protocol {board.protocol}, {captions.seeds_of(standings.rows)}."] * bool(records),
    )
