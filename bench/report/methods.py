"""The paragraph that says how a table was made, for a paper."""

from collections.abc import Mapping, Sequence

from bench.evaluate.metrics import PRIMARY
from bench.evaluate.significance import FLIPS, RESAMPLES
from bench.protocol.options import FITTED_FOR
from bench.report.captions import seeds_of, tuning_of
from bench.report.citations import data_key
from bench.report.standings import Standings

_TASKS = {
    "next": "Each query asks for a user's next check-in, and models rank the whole catalogue.",
    "topk": "Models rank all catalogue POIs that a user has not visited; the targets are the user's new places.",
    "ctr": "Models score each new place that a user visits against frozen negatives, which all models share.",
}


def methods_paragraph(group: Sequence[Standings], references: Mapping[str, str], against: str | None) -> str:
    board, rows = group[0].board, [row for each in group for row in each.rows]

    def cite(key: str) -> str:
        return f" [@{key}]" if key in references else ""

    models = dict.fromkeys(row.first.model for row in rows)
    data = [
        f"{each.board.dataset}{cite(data_key(each))}{' (simulated)' * (each.board.origin == 'simulated')}, "
        f"split with {each.board.pipeline}: {each.board.n_pois:,} POIs with at least {each.board.min_poi_checkins} "
        f"training check-ins, and {len(each.board.query):,} test targets from {' to '.join(each.board.test_period)}"
        for each in group
    ]
    version = " and ".join(sorted({row.first.versions.get("poimark", "") for row in rows}))
    selected_on = PRIMARY[FITTED_FOR[board.task]]
    sentences = [
        f"We compare {', '.join(name + cite(name.partition(':')[0]) for name in models)} with poimark {version}, "
        f"under its {board.protocol} protocol.",
        f"The data is {'; and '.join(data)}.",
        _TASKS[board.task],
        "Models are told the time of the target." * board.target_time,
        "Targets outside the catalogue count as misses." * any(each.ceiling != {} for each in group),
        "Weights are fitted on training rows alone.",
        f"Epochs and settings are chosen by validation {selected_on}, with {tuning_of(rows)}"
        f"{f', by TPE with median pruning{cite(key)}' if (key := 'optuna') in references else ''}.",
        f"Figures are {'from' if seeds_of(rows) == '1 seed' else 'the'} {seeds_of(rows)}.",
        f"We average each user's results over seeds, and compare each model with {against or 'the best'} within a "
        f"model confidence set{cite('confidence_set')} for each column, at the 5% level. Its range statistic is "
        f"referred to {FLIPS:,} sign flips of users{cite('randomisation')}, and models leave it from the lowest up.",
        f"Intervals are 95% percentile intervals from {RESAMPLES:,} bootstrap samples of users.",
    ]
    return " ".join(filter(None, sentences))
