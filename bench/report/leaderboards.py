"""Leaderboards as sheets: one board each, or several datasets side by side."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from bench.errors import InputError, unknown_name
from bench.evaluate.beyond import BEYOND
from bench.evaluate.metrics import PRIMARY
from bench.report import captions
from bench.report.citations import references_of
from bench.report.methods import methods_paragraph
from bench.report.numbers import counted, duration
from bench.report.sheet import Column, Figure, Line, Sheet, interval_text, p_text
from bench.report.standings import Row, Standings, check_names
from bench.report.verdicts import Verdict, judge

SHOWN_METRICS = {
    "next": ("mrr", "acc@1", "acc@5", "acc@10", "acc@20", "ndcg@10"),
    "topk": ("recall@20", "recall@100", "precision@10", "hr@10", "ndcg@20"),
    "ctr": ("auc", "user_auc", "f1", "auc_nearby", "auc_same_category"),
}
_METRICS_SIDE_BY_SIDE = 3
_COSTS = {"fit_seconds": ("fit s", 1), "score_seconds": ("score s", 1), "peak_memory_mb": ("peak MB", 0)}
# No row's title starts with a line break, so these keys cannot clash with one.
_CEILING, _PUBLISHED, _TARGETS = "\nceiling", "\npublished ", "\ntargets"


@dataclass(frozen=True)
class View:
    """What to show of the standings."""

    models: Sequence[str] = ()
    metrics: Sequence[str] = ()
    against: str | None = None
    slices: bool = False
    beyond: bool = False
    side_by_side: bool = False

    def select(self, tables: list[Standings]) -> list[Standings]:
        """The chosen rows, on the boards that have any of them and any of the chosen metrics."""
        check_names(tables, [*self.models, *filter(None, [self.against])])
        known = {name for each in tables for name in each.metric_names}
        for name in set(self.metrics) - known:
            raise unknown_name("metric", name, known)
        if self.models:
            tables = [each.only([*self.models, *filter(None, [self.against])]) for each in tables]
        tables = [each for each in tables if each.rows and self.metrics_of(each)]
        if self.slices:
            tables = [each for each in tables if each.board.slice_names]
        if not tables:
            raise InputError("No stored result has these figures. Those from format 1 lack some: run them again.")
        return tables

    def metrics_of(self, standings: Standings) -> list[str]:
        usual = SHOWN_METRICS[standings.board.task][: _METRICS_SIDE_BY_SIDE if self.side_by_side else None]
        wanted = [*self.metrics, *BEYOND] if self.beyond else self.metrics or usual
        return [name for name in dict.fromkeys(wanted) if name in standings.metric_names]

    def reference_in(self, standings: Standings) -> Row | None:
        return standings.find(self.against) if self.against else None


def leaderboard_sheets(tables: list[Standings], view: View) -> list[Sheet]:
    groups = defaultdict(list)
    for each in tables:
        board = each.board
        groups[(board.task, board.protocol, board.target_time) if view.side_by_side else board.id].append(each)
    return [_sheet(group, view) for group in groups.values()]


def _sheet(group: list[Standings], view: View) -> Sheet:
    alone = len(group) == 1
    columns, legend, footer = [], [], []
    for standings, name in zip(group, _dataset_names(group), strict=True):
        part, verdicts = _columns(standings, view, with_details=alone and not (view.slices or view.beyond))
        columns += part if alone else [replace(column, group=name) for column in part]
        legend += captions.legend(verdicts, view.reference_in(standings))
        footer += captions.footer(standings, "" if alone else f"{name}: ")
    legend += captions.explanations([column.title for column in columns])
    title = captions.heading([each.board for each in group])
    if view.slices and group[0].rows:
        title += f" By slice: {view.metrics_of(group[0])[0]}."
    references = references_of(group)
    return Sheet(
        title=title,
        subject="model",
        lines=[line for line in _lines(group) if any(line.key in column.cells for column in columns)],
        columns=columns,
        identity=captions.identity_of([each.board for each in group]),
        absences=[f"{result.title} {result.status}: {result.reason}" for each in group for result in each.absent],
        legend=list(dict.fromkeys(legend)),
        footer=list(dict.fromkeys(footer)),
        methods=methods_paragraph(group, references, view.against) if group[0].rows else "",
        references=references,
    )


def _dataset_names(group: list[Standings]) -> list[str]:
    boards = [each.board for each in group]
    counts = Counter(board.dataset for board in boards)
    return [board.dataset + f" ({board.id[:6]})" * (counts[board.dataset] > 1) for board in boards]


def _lines(group: list[Standings]) -> list[Line]:
    rows: dict[str, list[Row]] = defaultdict(list)
    for row in (row for each in group for row in each.rows):
        rows[row.first.title].append(row)
    lead = [row.mean(PRIMARY[group[0].board.task]) for row in group[0].rows]
    lines = []
    for number, (title, same) in enumerate(rows.items()):
        note = "; ".join(dict.fromkeys(filter(None, map(captions.row_note, same))))
        place = str(lead.index(lead[number]) + 1) if len(group) == 1 else ""
        lines += [Line(title, title, place, note), Line(_PUBLISHED + title, "  as published", is_aside=True)]
    return [*lines, Line(_CEILING, "ceiling", is_aside=True), Line(_TARGETS, "targets", is_aside=True)]


def _columns(standings: Standings, view: View, with_details: bool) -> tuple[list[Column], dict[str, Verdict]]:
    """With the verdicts by the titles of their columns, the leading one first."""
    metrics, against, board = view.metrics_of(standings), view.reference_in(standings), standings.board
    if not metrics:
        return [], {}
    if view.slices:
        parts = {"all": "", **{name: name for name in board.slice_names}}
        verdicts = {title: judge(standings, metrics[0], part, against) for title, part in parts.items()}
        sizes = [len(board.query), *board.slices.sum(axis=1)]
        return [
            Column(title, {**verdict.figures, _TARGETS: f"{size:,}"})
            for (title, verdict), size in zip(verdicts.items(), sizes, strict=True)
        ], verdicts
    verdicts, columns = {name: judge(standings, name, against=against) for name in metrics}, []
    for name, verdict in verdicts.items():
        asides = {_PUBLISHED + row.first.title: row.first.published for row in standings.rows}
        asides[_CEILING] = standings.ceiling
        cells = {key: Figure(figures[name]) for key, figures in asides.items() if name in figures}
        columns.append(Column(name, verdict.figures | cells, digits=2 if name == "km@1" else 4))
    if with_details:
        columns = [columns[0], *_certainty(verdicts[metrics[0]]), *columns[1:], *_costs(standings.rows)]
    return columns, verdicts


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
        cells = {
            row.first.title: Figure(cost, mark=captions.CROWDED * (row.beside_others and name.endswith("seconds")))
            for row in rows
            if (cost := row.mean(name)) is not None
        }
        columns.append(Column(title, cells, digits, in_latex=False))
    efforts = {
        row.first.title: f"{counted(effort['trials'], 'trial')}, {duration(effort['seconds'])}"
        for row in rows
        if (effort := row.first.tuning)
    }
    return columns + [Column("tuning", efforts, in_latex=False)] * bool(efforts)
