"""The papers' claims, each judged by a paired test of stored test results."""

from itertools import product

from bench.protocol.tasks import TASKS
from bench.report.leaderboard import Leaderboard, Row
from bench.report.studies import study_records
from bench.stats.users import Difference, UserSums
from bench.study.studies import FULL, point_label

from .shipped import HGL_COLUMNS, PROTOCOLS, Table, board, gap_cells, gaps, planned_gap, studies, worded

_S2DCREC_BASELINES = ("bprmf", "ncf", "tallrec", "stgcn", "geosan", "stprec", "lightgcn", "kgrec", "transgnn")
_S2DCREC_METRICS = (("ctr", "auc"), ("ctr", "f1"), ("topk", "recall@20"), ("topk", "hr@10"))
_S2DCREC_OPTIMA = (
    {"alpha": 0.2},
    {"beta": 0.1},
    {"semantic_layers": 2},
    {"layers": 2},
    {"gamma_bpr": 0.4, "gamma_micro": 0.3},
)
_SWEPT_TASKS = ("topk", "ctr")
_HGL_BASELINES = ("fpmc", "prme", "lstm", "plspl", "stan", "getnext", "sthgcn")
_HGL_METRICS = tuple(HGL_COLUMNS.values())


def best_overall(model: str, baselines: tuple[str, ...], metrics: tuple[tuple[str, str], ...]) -> Table:
    """It holds if the model beats every baseline of its paper, and fails if any beats it."""
    table = []
    for protocol, (task, metric) in product(PROTOCOLS, metrics):
        leaderboard = board(task, protocol)
        others = sorted(
            (row for row in leaderboard.rows if row.first.title in baselines), key=lambda row: -row.mean(metric)
        )
        found = gaps(leaderboard, leaderboard.find(model), others, metric)
        verdict = next(word for word in ("not held", "undecided", "held") if word in map(worded, found))
        table.append(
            {"Protocol": protocol, "Metric": metric, "Best baseline": f"`{others[0].first.title}`"}
            | gap_cells(found[0])
            | {"Verdict": verdict}
        )
    return table


def ablations(model: str) -> Table:
    """The claim is that the full model beats each variant."""
    table = []
    for study, leaderboard in studies("ablation", model):
        metric, rows = leaderboard.task.primary, {row.first.label: row for row in leaderboard.rows}
        variants = [rows[label] for label in study.variants if label != FULL]
        for row, gap in zip(variants, gaps(leaderboard, rows[FULL], variants, metric), strict=True):
            figures = {"Full": f"{rows[FULL].mean(metric):.4f}", "Variant's": f"{row.mean(metric):.4f}"}
            question = {"Protocol": leaderboard.test_set.protocol, "Metric": metric, "Variant": row.first.label}
            table.append(question | figures | _judged(gap))
    return table


def optima(model: str, claimed: tuple[dict[str, float], ...]) -> Table:
    """The claimed point against its strongest rival, which is chosen on validation data."""
    table = []
    for task, point in product(_SWEPT_TASKS, claimed):
        (leaderboard, rows), own = _sweep(model, list(point), task), point_label(point)
        rival = next(label for label in rows if label != own)
        gap = planned_gap(leaderboard, rows[own], rows[rival], TASKS[task].primary)
        place = f"{list(rows).index(own) + 1} of {len(rows)}"
        points = {"Claimed optimum": f"`{own}`", "On validation": place, "Rival": f"`{rival}`"}
        table.append({"Metric": TASKS[task].primary} | points | _judged(gap))
    return table


def indifference(model: str, settings: tuple[str, ...]) -> Table:
    """The claim is that a setting does not matter. A test can only refute that."""
    table = []
    for task, setting in product(_SWEPT_TASKS, settings):
        leaderboard, rows = _sweep(model, [setting], task)
        best, *_, worst = rows
        gap = planned_gap(leaderboard, rows[best], rows[worst], TASKS[task].primary)
        ends = {"Metric": TASKS[task].primary, "Best on validation": f"`{best}`", "Worst": f"`{worst}`"}
        table.append(ends | gap_cells(gap) | {"Verdict": worded(gap, ahead="not held")})
    return table


def _sweep(model: str, axes: list[str], task: str) -> tuple[Leaderboard, dict[str, Row]]:
    """Its rows by label, the best on validation data first."""
    ((study, leaderboard),) = (
        (study, found)
        for study, found in studies("sweep", model)
        if (list(study.axes), found.test_set.task) == (axes, task)
    )
    records = sorted(study_records(study, leaderboard), key=lambda each: -each["metrics"][TASKS[task].primary])
    rows = {row.first.label: row for row in leaderboard.rows}
    return leaderboard, {each["variant"]: rows[each["variant"]] for each in records}


def cold_start(model: str, rival: str) -> Table:
    table = []
    for protocol, part, (task, metric) in product(PROTOCOLS, ("least active", "most active"), _HGL_METRICS):
        leaderboard = board(task, protocol)
        rows = {name: leaderboard.find(name) for name in (model, rival)}
        figures = {
            f"`{name}`": f"{UserSums.mean_of(leaderboard.user_sums(row, metric, part)).value:.4f}"
            for name, row in rows.items()
        }
        gap = planned_gap(leaderboard, rows[model], rows[rival], metric, part)
        table.append({"Protocol": protocol, "Users": part, "Metric": metric} | figures | _judged(gap))
    return table


def _judged(gap: Difference) -> dict[str, str]:
    return gap_cells(gap) | {"Verdict": worded(gap)}


TABLES = {
    "s2dcrec is best": lambda: best_overall("s2dcrec", _S2DCREC_BASELINES, _S2DCREC_METRICS),
    "s2dcrec ablations": lambda: ablations("s2dcrec"),
    "s2dcrec optima": lambda: optima("s2dcrec", _S2DCREC_OPTIMA),
    "s2dcrec indifference": lambda: indifference("s2dcrec", ("temperature", "width")),
    "hgl is best": lambda: best_overall("hgl", _HGL_BASELINES, _HGL_METRICS),
    "hgl ablations": lambda: ablations("hgl"),
    "hgl cold start": lambda: cold_start("hgl", "sthgcn"),
}
