"""From a study to the record that `run`, the tables and the report read."""

import warnings
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from bench.protocol.tasks import TASKS
from bench.run.plan import Job
from bench.run.records import Tuning, key_fields
from bench.run.store import now
from bench.tune.space import edges

_MIN_TRIALS_FOR_IMPORTANCE = 4


def describe_trial(trial: FrozenTrial) -> dict[str, Any]:
    facts = {name: value for name, value in trial.user_attrs.items() if name in ("seconds", "settings", "reason")}
    state = "failed" if trial.state == TrialState.FAIL else trial.state.name.lower()
    return {"number": trial.number, "state": state, "value": trial.value, **facts}


def summarise(study: optuna.Study, job: Job, with_importance: bool) -> Tuning | None:
    """None until a trial has completed."""
    trials = [trial for trial in study.get_trials(deepcopy=False) if trial.state.is_finished()]
    completed = [trial for trial in trials if trial.state == TrialState.COMPLETE]
    if not completed:
        return None
    best = max(completed, key=lambda trial: trial.values[0])  # The earliest of equals, so the default keeps a tie.
    default = next((trial for trial in completed if trial.user_attrs.get("default")), None)
    return Tuning(
        study=study.study_name,
        model=job.model.spec.name,
        label="" if job.label == job.model.preset else job.label,
        preset=job.model.preset,
        dataset=job.dataset.name,
        data_digest=job.dataset.log.digest,
        **key_fields(job.protocol),
        task=job.fitted_for,
        metric=TASKS[job.fitted_for].primary,
        code=job.model.code,
        history=[describe_trial(trial) for trial in trials],
        best_trial=best.number,
        best_value=best.values[0],
        best_settings=best.user_attrs["settings"],
        default_settings=job.info.settings | (default.user_attrs["settings"] if default else {}),
        default_value=default.value if default else None,
        on_edge=edges(best.params, best.distributions),
        importance=_importance(trials) if with_importance else {},
        recorded=now(),
        pinned=job.pinned,
        source=job.model.spec.source,
        files=study.user_attrs.get("files", {}),
    )


def _importance(trials: list[FrozenTrial]) -> dict[str, float]:
    """Pruned trials count, at their best value: without them, a setting that ruins a fit would look harmless."""
    values = [
        (trial, max(trial.intermediate_values.values()) if trial.state == TrialState.PRUNED else trial.values[0])
        for trial in trials
        if trial.state != TrialState.FAIL and trial.params
    ]
    if len(values) < _MIN_TRIALS_FOR_IMPORTANCE or len({value for _, value in values}) == 1:
        return {}
    study = optuna.create_study(direction="maximize")
    for trial, value in values:
        study.add_trial(optuna.trial.create_trial(params=trial.params, distributions=trial.distributions, value=value))
    with warnings.catch_warnings(action="ignore"):
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=max(0.1, 2.5 / len(values)))
        return {
            name: float(share)
            for name, share in optuna.importance.get_param_importances(study, evaluator=evaluator).items()
        }
