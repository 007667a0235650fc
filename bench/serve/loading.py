"""From saved weights to a model, and the checks that today's code is the code that they were made with."""

import logging
import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bench.data.hashing import digest
from bench.errors import ModelError
from bench.evaluate.scoring import score_matrix
from bench.kit import Checkins, Model, Queries
from bench.registry import ModelSpec
from bench.registry.files import are_unchanged
from bench.registry.fingerprint import fingerprint
from bench.registry.info import build_model, settings_class
from bench.registry.versions import code_of
from bench.serve.history import CHECKIN_COLUMNS
from bench.serve.saved import Recipe, Saved, Weights
from bench.serve.state import State, restore

_PROBED_USERS = 8
_PROBED_RANKS = (0, 1, 2, 4, 9, 19)
_NEWCOMER_CHECKINS = 20


def load_model(spec: ModelSpec, saved: Saved, folder: Path) -> tuple[Model, bool]:
    """The model, and whether it serves newcomers. If its code has changed, it is fitted again, and says so."""
    recipe = with_todays_settings(spec, saved.recipe)
    weights = saved.weights
    log = saved.history.learned
    if model := restored(spec, recipe, weights, log):
        return model, weights.serves_newcomers
    logging.getLogger("poimark").warning(
        "The model in %s was saved by another version of %s, so it is fitted again from the %s check-ins that it "
        "holds. To do that once and for all, run: python -m bench fit%s --settings-from %s",
        folder,
        recipe.model,
        f"{len(saved.history):,}",
        f" {shlex.quote(str(spec.file))}" if spec.search_path else "",
        shlex.quote(str(folder)),
    )
    model = build_model(spec, recipe.settings)
    restore(model, State(), log, recipe)
    return model, serves_newcomers(model, log, recipe)


def restored(spec: ModelSpec, recipe: Recipe, weights: Weights, log: Checkins) -> Model | None:
    """The model with its saved weights, or None if today's code is not theirs."""
    model = build_model(spec, recipe.settings)
    if weights.code != code_stamp(spec, model) or not are_unchanged(weights.files, spec):
        return None
    if weights.tree is None:
        restore(model, State(), log, recipe)
        return model
    try:
        restore(model, State(weights.tree, weights.arrays), log, recipe)
        scores = probe_scores(model, log, recipe)
    except AttributeError, KeyError, ModelError, RuntimeError, ValueError:
        return None
    return model if are_alike(scores, np.array(weights.probes), 1e-3) else None


def with_todays_settings(spec: ModelSpec, recipe: Recipe) -> Recipe:
    """The recipe, less any settings that the model has lost since."""
    known = settings_class(spec).model_fields
    if lost := sorted(recipe.settings.keys() - known.keys()):
        logging.getLogger("poimark").warning("%s no longer has the settings %s.", recipe.model, ", ".join(lost))
    return replace(recipe, settings={name: value for name, value in recipe.settings.items() if name in known})


def code_stamp(spec: ModelSpec, model: Model) -> str:
    return digest(code_of(spec, model.retriever() or ""), "" if spec.is_ours else fingerprint(spec))


def probe_scores(model: Model, log: Checkins, recipe: Recipe) -> np.ndarray:
    """For a few users, the scores at some ranks and of some places. They show a change that no version declares."""
    users = np.unique(log.user[np.linspace(0, len(log) - 1, _PROBED_USERS).astype(int)])
    scores = np.nan_to_num(_scores_after(model, log, users, recipe).astype(float)).clip(-1e30, 1e30)
    best = np.sort(scores, axis=1)[:, ::-1][:, np.minimum(_PROBED_RANKS, log.n_pois - 1)]
    return np.hstack([best, scores[:, np.argsort(-log.popularity, kind="stable")[: len(_PROBED_RANKS)]]])


def are_alike(scores: np.ndarray, others: np.ndarray, rounding: float) -> bool:
    """Whether they differ by no more than this share of each score, or of a typical one."""
    if scores.shape != others.shape:
        return False
    return bool(np.allclose(scores, others, rtol=rounding, atol=rounding * np.median(np.abs(others))))


def serves_newcomers(model: Model, log: Checkins, recipe: Recipe) -> bool:
    """Whether two new users get other scores when they repeat two known users' check-ins. If so, it reads them."""
    listed = np.flatnonzero(log.poi < log.n_pois)
    first = listed[-1]
    second = listed[log.poi[listed] != log.poi[first]][-1]
    copied = [log.timelines.take(log.user[[row]]).values for row in (first, second)]
    copied = [own[own <= row][-_NEWCOMER_CHECKINS:] for own, row in zip(copied, (first, second), strict=True)]
    newcomers = log.user.max() + np.array([1, 2])
    rows = np.concatenate(copied)
    columns: dict[str, Any] = {
        name: np.append(getattr(log, name), getattr(log, name)[rows]) for name in CHECKIN_COLUMNS
    }
    columns["user"][len(log) :] = np.repeat(newcomers, [len(own) for own in copied])
    for clock in ("time", "local_time"):
        columns[clock][len(log) :] = getattr(log, clock)[-1]
    one, other = _scores_after(model, replace(log, **columns), newcomers, recipe)
    return not np.allclose(one, other, rtol=1e-5, atol=0)


def _scores_after(model: Model, log: Checkins, users: np.ndarray, recipe: Recipe) -> np.ndarray:
    queries = Queries.after(log, users)
    if recipe.target_time:
        queries = replace(queries, target_time=log.time[queries.last], target_local_time=log.local_time[queries.last])
    return score_matrix(model, queries)
