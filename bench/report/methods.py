"""The paragraph that says how a table was made, for a paper."""

from collections.abc import Mapping, Sequence

from bench.protocol.tasks import TASKS
from bench.report.captions import LOOKS_AHEAD, seeds_of, tuning_of
from bench.report.citations import data_keys
from bench.report.leaderboard import Leaderboard, Row
from bench.run.records import protocol_of
from bench.stats.users import FLIPS, RESAMPLES


def methods_paragraph(group: Sequence[Leaderboard], references: Mapping[str, str], against: str | None) -> str:
    rows = [row for each in group for row in each.rows]
    sentences = [*_setting(group, rows, references), *_training(group[0], rows, references)]
    sentences.append(
        f"We average each user's results over seeds, and compare each model with {against or 'the best'} within a "
        f"model confidence set{_cite('confidence_set', references)} for each column, at the 5% level. Its range "
        f"statistic is referred to {FLIPS:,} sign flips of users{_cite('randomisation', references)}, and models leave "
        "it from the lowest up."
    )
    sentences.append(f"Intervals are 95% percentile intervals from {RESAMPLES:,} bootstrap samples of users.")
    return " ".join(sentences)


def _setting(group: Sequence[Leaderboard], rows: list[Row], references: Mapping[str, str]) -> list[str]:
    test_set, task = group[0].test_set, group[0].task
    models = {row.first.model: row.paper_name + _cite(row.first.model.partition(":")[0], references) for row in rows}
    version = " and ".join(sorted({row.first.versions.get("poimark", "") for row in rows}))
    sentences = [
        f"We compare {', '.join(models.values())} with poimark {version}, "
        f"under the protocol {protocol_of(test_set).title}.",
        f"The data is {'; and '.join(_data(each, references) for each in group)}.",
        task.method,
    ]
    if test_set.negatives and not task.scores_pairs:
        sentences.append(f"Targets are ranked among {test_set.negatives:,} sampled places, the same for every model.")
    elif not task.scores_pairs:
        sentences.append("Models rank the whole catalogue.")
    if test_set.target_time:
        sentences.append("Models know the time of the target.")
    if any(each.ceiling for each in group):
        sentences.append("Targets outside the catalogue count as misses.")
    if any(each.test_set.looks_ahead for each in group):
        sentences.append(LOOKS_AHEAD)
    return sentences


def _data(leaderboard: Leaderboard, references: Mapping[str, str]) -> str:
    test_set = leaderboard.test_set
    name = test_set.dataset + "".join(_cite(key, references) for key in data_keys(leaderboard))
    if test_set.origin == "simulated":
        name += " (simulated)"
    return (
        f"{name}, split with {test_set.pipeline}: {test_set.n_pois:,} POIs with at least {test_set.min_poi_checkins} "
        f"training check-ins, and {len(test_set.query):,} test targets from {' to '.join(test_set.test_period)}"
    )


def _training(leaderboard: Leaderboard, rows: list[Row], references: Mapping[str, str]) -> list[str]:
    """It claims nothing of the systems that ran outside poimark."""
    fitted = [row for row in rows if not row.first.external]
    sentences = []
    if fitted:
        metric = leaderboard.metric(TASKS[leaderboard.task.fitted_for].primary)
        search = f", by TPE with median pruning{_cite('optuna', references)}" if "optuna" in references else ""
        sentences.append("Weights are fitted on training rows alone.")
        sentences.append(
            f"Epochs and settings are chosen by validation {metric.title}, with {tuning_of(fitted)}{search}."
        )
    if external := dict.fromkeys(row.paper_name for row in rows if row.first.external):
        sentences.append(f"The predictions of {', '.join(external)} were made outside poimark, and only scored by it.")
    seeds = seeds_of(rows)
    sentences.append(f"Figures are {'from' if seeds == '1 seed' else 'the'} {seeds}.")
    return sentences


def _cite(key: str, references: Mapping[str, str]) -> str:
    return f" [@{key}]" if key in references else ""
