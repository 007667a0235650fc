"""Leaderboards as tables: one test set each, or several datasets side by side."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from bench.report import captions
from bench.report.citations import references_of
from bench.report.improvement import improvement_in, proposed_row
from bench.report.leaderboard import Leaderboard, Row
from bench.report.methods import methods_paragraph
from bench.report.numbers import counted, duration
from bench.report.table import Column, Figure, Improvement, Line, Table, interval_text, p_text
from bench.report.verdicts import Verdict, judge, sign_of
from bench.report.view import View
from bench.run.records import protocol_of

_COSTS = {"fit_seconds": ("fit s", 1), "score_seconds": ("score s", 1), "peak_memory_mb": ("peak MB", 0)}
# No row's title starts with a line break, so these keys cannot clash with one.
_CEILING = "\nceiling"
_PUBLISHED = "\npublished "
_TARGETS = "\ntargets"


def leaderboard_tables(leaderboards: list[Leaderboard], view: View) -> list[Table]:
    groups: dict[object, list[Leaderboard]] = defaultdict(list)
    for each in leaderboards:
        test_set = each.test_set
        question = (test_set.task, protocol_of(test_set).title, test_set.target_time)
        groups[question if view.side_by_side else test_set.id].append(each)
    return [_table(group, view) for group in groups.values()]


def dataset_names(group: Sequence[Leaderboard]) -> list[str]:
    """Two test sets of one name are told apart by their ids."""
    test_sets = [each.test_set for each in group]
    counts = Counter(each.dataset for each in test_sets)
    return [f"{each.dataset} ({each.id[:6]})" if counts[each.dataset] > 1 else each.dataset for each in test_sets]


def _table(group: list[Leaderboard], view: View) -> Table:
    is_alone = len(group) == 1
    proposed = proposed_row(group[0], view.proposed)
    columns: list[Column] = []
    legend: list[str] = []
    footer: list[str] = []
    shares: dict[str, float] = {}
    for leaderboard, name in zip(group, dataset_names(group), strict=True):
        own, verdicts = _slice_columns(leaderboard, view) if view.slices else _metric_columns(leaderboard, view)
        if not is_alone:
            own = [replace(column, group=name) for column in own]
        elif own and not (view.slices or view.beyond):
            own = [own[0], *_certainty(verdicts[own[0].title]), *own[1:], *_costs(leaderboard.rows)]
        columns += own
        legend += captions.legend(verdicts, view.reference_in(leaderboard))
        footer += captions.footer(leaderboard, "" if is_alone else f"{name}: ")
        if proposed:
            shares |= _improvements(leaderboard, proposed, own, verdicts, view)
    legend += captions.explanations([column.title for column in columns])
    legend += [each.metric(name).explanation for each in group for name in view.metrics_of(each)]
    test_sets = [each.test_set for each in group]
    by_slice = f" By slice: {view.metrics_of(group[0])[0]}." if view.slices and group[0].rows else ""
    references = references_of(group)
    return Table(
        title=captions.heading(test_sets) + by_slice,
        paper_title=captions.paper_heading(test_sets) + by_slice,
        subject="model",
        lines=[line for line in _lines(group) if any(line.key in column.cells for column in columns)],
        columns=columns,
        identity=captions.identity_of(test_sets),
        absences=[f"{result.title} {result.status}: {result.reason}" for each in group for result in each.absent],
        legend=list(dict.fromkeys(filter(None, legend))),
        footer=list(dict.fromkeys(footer)),
        methods=methods_paragraph(group, references, view.against) if group[0].rows else "",
        references=references,
        improvement=Improvement(proposed.first.title, shares) if proposed and shares else None,
    )


def _lines(group: list[Leaderboard]) -> list[Line]:
    rows: dict[str, list[Row]] = defaultdict(list)
    for row in (row for each in group for row in each.rows):
        rows[row.first.title].append(row)
    primary_values = [row.mean(group[0].task.primary) for row in group[0].rows]
    lines = []
    for number, (title, same) in enumerate(rows.items()):
        note = "; ".join(dict.fromkeys(filter(None, map(captions.row_note, same))))
        place = str(primary_values.index(primary_values[number]) + 1) if len(group) == 1 else ""
        lines.append(Line(title, title, place, note, paper_title=same[0].paper_title))
        lines.append(Line(_PUBLISHED + title, "  as published", is_aside=True))
    lines.append(Line(_CEILING, "ceiling", is_aside=True, paper_title="Ceiling"))
    lines.append(Line(_TARGETS, "targets", is_aside=True, paper_title="Targets"))
    return lines


def _metric_columns(leaderboard: Leaderboard, view: View) -> tuple[list[Column], dict[str, Verdict]]:
    """The columns, and their verdicts by their titles."""
    against = view.reference_in(leaderboard)
    verdicts = {name: judge(leaderboard, name, against=against) for name in view.metrics_of(leaderboard)}
    asides = {_PUBLISHED + row.first.title: row.first.published for row in leaderboard.rows}
    asides[_CEILING] = leaderboard.ceiling
    columns = []
    for name, verdict in verdicts.items():
        metric = leaderboard.metric(name)
        cells = {key: Figure(figures[name]) for key, figures in asides.items() if name in figures}
        columns.append(Column(name, verdict.figures | cells, metric.digits, paper_title=metric.title))
    return columns, verdicts


def _slice_columns(leaderboard: Leaderboard, view: View) -> tuple[list[Column], dict[str, Verdict]]:
    """The first metric on all targets and on each slice."""
    test_set = leaderboard.test_set
    metrics = view.metrics_of(leaderboard)
    if not metrics:
        return [], {}
    sizes = {"": len(test_set.query)} | dict(zip(test_set.slice_names, test_set.slices.sum(axis=1), strict=True))
    columns = []
    verdicts = {}
    for name, size in sizes.items():
        verdict = verdicts[name or "all"] = judge(leaderboard, metrics[0], name, view.reference_in(leaderboard))
        columns.append(Column(name or "all", {**verdict.figures, _TARGETS: f"{size:,}"}))
    return columns, verdicts


def _improvements(
    leaderboard: Leaderboard, proposed: Row, columns: list[Column], verdicts: dict[str, Verdict], view: View
) -> dict[str, float]:
    shares = {}
    for column in (each for each in columns if each.title in verdicts):
        metric = view.metrics_of(leaderboard)[0] if view.slices else column.title
        share = improvement_in(leaderboard, proposed, verdicts[column.title].figures, sign_of(leaderboard, metric))
        if share is not None:
            shares[column.full_title] = share
    return shares


def _certainty(verdict: Verdict) -> list[Column]:
    figures = verdict.figures.items()
    cells = {
        "95% interval": {title: interval_text(each.interval, 3) for title, each in figures if each.interval},
        "p": {title: p_text(each.p) for title, each in figures if each.p is not None},
    }
    return [Column(title, texts, in_latex=False, in_csv=False) for title, texts in cells.items() if texts]


def _costs(rows: list[Row]) -> list[Column]:
    columns = []
    for name, (title, digits) in _COSTS.items():
        cells = {}
        for row in rows:
            is_slowed = row.beside_others and name.endswith("seconds")
            if (cost := row.mean(name)) is not None:
                cells[row.first.title] = Figure(cost, mark=captions.CROWDED if is_slowed else "")
        if cells:
            columns.append(Column(title, cells, digits, in_latex=False))
    efforts = {
        row.first.title: f"{counted(effort['trials'], 'trial')}, {duration(effort['seconds'])}"
        for row in rows
        if (effort := row.first.tuning)
    }
    if efforts:
        columns.append(Column("tuning", efforts, in_latex=False))
    return columns
