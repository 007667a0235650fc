"""The fits behind a saved model. Each runs in a worker process."""

from dataclasses import replace
from typing import Any

import numpy as np

from bench.errors import InputError, ModelError
from bench.evaluate.harness import Harness
from bench.evaluate.scoring import score_matrix
from bench.kit import Checkins, Model, Queries
from bench.protocol.cases import Problem
from bench.registry import Entry
from bench.registry.description import build_model, build_retriever
from bench.run.machine import Device, prepare_process
from bench.run.memory import check_memory
from bench.run.processes import report_progress
from bench.serve.saved import Recipe
from bench.serve.state import context_for, restore, state_of

_PROBES = 4


def choose_epochs(entry: Entry, recipe: Recipe, problem: Problem, device: Device) -> Recipe:
    """Fit on the training period, and note where validation stopped it."""
    model, curve = _ready(entry, recipe, problem.train, device), list[float]()
    harness = Harness(model, problem, device.name, report_progress, build_retriever(model), curve.append)
    epochs = harness.fit(seed=0).best_epoch
    return replace(recipe, epochs=epochs, curve=curve, validation=harness.measure(problem.validation))


def learn_all(entry: Entry, recipe: Recipe, log: Checkins, device: Device) -> tuple[Any, dict[str, np.ndarray]]:
    """Fit on the whole log, and return a state that has been shown to give the same scores."""
    model = _ready(entry, recipe, log, device)
    model.fit(log, context_for(model, log, recipe, device=device.name, progress=report_progress))
    state, probes = state_of(model, log), Queries.after(log, np.unique(log.user[-_PROBES:]))
    if recipe.target_time:
        probes = replace(probes, target_time=log.time[probes.last], target_local_time=log.local_time[probes.last])
    expected = score_matrix(model, probes)
    if state.tree is not None:
        restore(model := build_model(entry, recipe.settings), state, log, recipe)
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        if not np.allclose(score_matrix(model, probes), expected, rtol=0, atol=1e-2 * scale):
            raise ModelError(
                "its scores change when it is saved and loaded. It must keep all that it learns in itself."
            )
    return state.tree, state.arrays


def _ready(entry: Entry, recipe: Recipe, log: Checkins, device: Device) -> Model:
    prepare_process(device, None)
    model = build_model(entry, recipe.settings)
    if reason := model.cannot_run(log):
        raise InputError(f"{entry.name} cannot be fitted on this data: {reason}")
    check_memory(model, log)
    return model
