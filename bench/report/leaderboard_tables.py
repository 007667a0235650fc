"""Leaderboards as sheets: one board each, or several datasets side by side."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from bench.errors import InputError, unknown_name
from bench.evaluate.beyond import BEYOND
from bench.evaluate.metrics import PRIMARY
from bench.report import captions
from bench.report.citations import references_of
from bench.report.leaderboard import Leaderboard, Row, check_names
from bench.report.methods import methods_paragraph
from bench.report.numbers import counted, duration
from bench.report.table import Column, Figure, Line, Table, interval_text, p_text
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

    def select(self, leaderboards: list[Leaderboard]) -> list[Leaderboard]:
        """The chosen rows, on the boards that have any of them and any of the chosen metrics."""
        check_names(leaderboards, [*self.models, *filter(None, [self.against])])
        known = {name for each in leaderboards for name in each.metric_names}
        for name in set(self.metrics) - known:
            raise unknown_name("metric", name, known)
        if self.models:
            leaderboards = [each.only([*self.models, *filter(None, [self.against])]) for each in leaderboards]
        leaderboards = [each for each in leaderboards if each.rows and self.metrics_of(each)]
        if self.slices:
            leaderboards = [each for each in leaderboards if each.test_set.slice_names]
        if not leaderboards:
            raise InputError("No stored result has these figures. Those from format 1 lack some: run them again.")
        return leaderboards

    def metrics_of(self, leaderboard: Leaderboard) -> list[str]:
        usual = SHOWN_METRICS[leaderboard.test_set.task][: _METRICS_SIDE_BY_SIDE if self.side_by_side else None]
        wanted = [*self.metrics, *BEYOND] if self.beyond else self.metrics or usual
        return [name for name in dict.fromkeys(wanted) if name in leaderboard.metric_names]

    def reference_in(self, leaderboard: Leaderboard) -> Row | None:
        return leaderboard.find(self.against) if self.against else None


def leaderboard_tables(leaderboards: list[Leaderboard], view: View) -> list[Table]:
    groups = defaultdict(list)
    for each in leaderboards:
        test_set = each.test_set
        groups[(test_set.task, test_set.protocol, test_set.target_time) if view.side_by_side else test_set.id].append(
            each
        )
    return [_table(group, view) for group in groups.values()]


def _table(group: list[Leaderboard], view: View) -> Table:
    alone = len(group) == 1
    columns, legend, footer = [], [], []
    for leaderboard, name in zip(group, _dataset_names(group), strict=True):
        part, verdicts = _columns(leaderboard, view, with_details=alone and not (view.slices or view.beyond))
        columns += part if alone else [replace(column, group=name) for column in part]
        legend += captions.legend(verdicts, view.reference_in(leaderboard))
        footer += captions.footer(leaderboard, "" if alone else f"{name}: ")
    legend += captions.explanations([column.title for column in columns])
    title = captions.heading([each.test_set for each in group])
    if view.slices and group[0].rows:
        title += f" By slice: {view.metrics_of(group[0])[0]}."
    references = references_of(group)
    return Table(
        title=title,
        subject="model",
        lines=[line for line in _lines(group) if any(line.key in column.cells for column in columns)],
        columns=columns,
        identity=captions.identity_of([each.test_set for each in group]),
        absences=[f"{result.title} {result.status}: {result.reason}" for each in group for result in each.absent],
        legend=list(dict.fromkeys(legend)),
        footer=list(dict.fromkeys(footer)),
        methods=methods_paragraph(group, references, view.against) if group[0].rows else "",
        references=references,
    )


def _dataset_names(group: list[Leaderboard]) -> list[str]:
    test_sets = [each.test_set for each in group]
    counts = Counter(test_set.dataset for test_set in test_sets)
    return [test_set.dataset + f" ({test_set.id[:6]})" * (counts[test_set.dataset] > 1) for test_set in test_sets]


def _lines(group: list[Leaderboard]) -> list[Line]:
    rows: dict[str, list[Row]] = defaultdict(list)
    for row in (row for each in group for row in each.rows):
        rows[row.first.title].append(row)
    lead = [row.mean(PRIMARY[group[0].test_set.task]) for row in group[0].rows]
    lines = []
    for number, (title, same) in enumerate(rows.items()):
        note = "; ".join(dict.fromkeys(filter(None, map(captions.row_note, same))))
        place = str(lead.index(lead[number]) + 1) if len(group) == 1 else ""
        lines += [Line(title, title, place, note), Line(_PUBLISHED + title, "  as published", is_aside=True)]
    return [*lines, Line(_CEILING, "ceiling", is_aside=True), Line(_TARGETS, "targets", is_aside=True)]


def _columns(leaderboard: Leaderboard, view: View, with_details: bool) -> tuple[list[Column], dict[str, Verdict]]:
    """With the verdicts by the titles of their columns, the leading one first."""
    metrics, against, test_set = view.metrics_of(leaderboard), view.reference_in(leaderboard), leaderboard.test_set
    if not metrics:
        return [], {}
    if view.slices:
        parts = {"all": "", **{name: name for name in test_set.slice_names}}
        verdicts = {title: judge(leaderboard, metrics[0], part, against) for title, part in parts.items()}
        sizes = [len(test_set.query), *test_set.slices.sum(axis=1)]
        return [
            Column(title, {**verdict.figures, _TARGETS: f"{size:,}"})
            for (title, verdict), size in zip(verdicts.items(), sizes, strict=True)
        ], verdicts
    verdicts, columns = {name: judge(leaderboard, name, against=against) for name in metrics}, []
    for name, verdict in verdicts.items():
        asides = {_PUBLISHED + row.first.title: row.first.published for row in leaderboard.rows}
        asides[_CEILING] = leaderboard.ceiling
        cells = {key: Figure(figures[name]) for key, figures in asides.items() if name in figures}
        columns.append(Column(name, verdict.figures | cells, digits=2 if name == "km@1" else 4))
    if with_details:
        columns = [columns[0], *_certainty(verdicts[metrics[0]]), *columns[1:], *_costs(leaderboard.rows)]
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
