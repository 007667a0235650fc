"""The paragraph that says how a table was made, for a paper."""

from collections.abc import Mapping, Sequence

from bench.evaluate.metrics import PRIMARY
from bench.protocol.options import FITTED_FOR
from bench.report.captions import seeds_of, tuning_of
from bench.report.citations import data_key
from bench.report.leaderboard import Leaderboard
from bench.stats.users import FLIPS, RESAMPLES

_TASKS = {
    "next": "Each query asks for a user's next check-in, and models rank the whole catalogue.",
    "topk": "Models rank all catalogue POIs that a user has not visited; the targets are the user's new places.",
    "ctr": "Models score each new place that a user visits against frozen negatives, which all models share.",
}


def methods_paragraph(group: Sequence[Leaderboard], references: Mapping[str, str], against: str | None) -> str:
    test_set, rows = group[0].test_set, [row for each in group for row in each.rows]

    def cite(key: str) -> str:
        return f" [@{key}]" if key in references else ""

    models = dict.fromkeys(row.first.model for row in rows)
    data = [
        f"{each.test_set.dataset}{cite(data_key(each))}{' (simulated)' * (each.test_set.origin == 'simulated')}, "
        f"split with {each.test_set.pipeline}: {each.test_set.n_pois:,} POIs with at least {each.test_set.min_poi_checkins} "
        f"training check-ins, and {len(each.test_set.query):,} test targets from {' to '.join(each.test_set.test_period)}"
        for each in group
    ]
    version = " and ".join(sorted({row.first.versions.get("poimark", "") for row in rows}))
    selected_on = PRIMARY[FITTED_FOR[test_set.task]]
    sentences = [
        f"We compare {', '.join(name + cite(name.partition(':')[0]) for name in models)} with poimark {version}, "
        f"under its {test_set.protocol} protocol.",
        f"The data is {'; and '.join(data)}.",
        _TASKS[test_set.task],
        "Models are told the time of the target." * test_set.target_time,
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
