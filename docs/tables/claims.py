"""The papers' claims, each judged by a paired test of stored test results."""

from itertools import product

from .shipped import Table, board, gaps

_S2DCREC_BASELINES = ("bprmf", "ncf", "tallrec", "stgcn", "geosan", "stprec", "lightgcn", "kgrec", "transgnn")
_S2DCREC_METRICS = (("ctr", "auc"), ("ctr", "f1"), ("topk", "recall@20"), ("topk", "hr@10"))


def best_overall(model: str, baselines: tuple[str, ...], metrics: tuple[tuple[str, str], ...]) -> Table:
    """It holds if the model beats every baseline of its paper, and fails if any beats it."""
    table = []
    for protocol, (task, metric) in product(("published", "strict"), metrics):
        standings = board(task, protocol)
        others = sorted(
            (row for row in standings.rows if row.first.title in baselines), key=lambda row: -row.mean(metric)
        )
        found = gaps(standings, standings.find(model), others, metric)
        words = {gap.worded() for gap in found}
        verdict = next(word for word in ("not held", "undecided", "held") if word in words)
        table.append(
            {"Protocol": protocol, "Metric": metric, "Best baseline": f"`{others[0].first.title}`"}
            | found[0].cells
            | {"Verdict": verdict}
        )
    return table


TABLES = {"s2dcrec is best": lambda: best_overall("s2dcrec", _S2DCREC_BASELINES, _S2DCREC_METRICS)}
