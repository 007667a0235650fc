"""The fits behind a saved model. Each runs in a worker process."""

from dataclasses import replace

from bench.errors import InputError, ModelError
from bench.evaluate.harness import Harness
from bench.kit import Checkins, Model
from bench.protocol.problem import Problem
from bench.registry import ModelSpec
from bench.registry.files import located
from bench.registry.info import build_model, build_retriever
from bench.registry.watching import watch
from bench.run.machine import Device, prepare_process
from bench.run.memory import check_memory
from bench.run.processes import report_progress
from bench.serve.loading import are_alike, code_stamp, probe_scores, restored, serves_newcomers, with_todays_settings
from bench.serve.saved import Recipe, Saved, Weights
from bench.serve.state import context_for, restore, state_of


def choose_epochs(spec: ModelSpec, recipe: Recipe, problem: Problem, device: Device) -> Recipe:
    """Fit on the training period, and note where validation stopped it."""
    model, curve = _ready(spec, recipe, problem.train, device), list[float]()
    harness = Harness(model, problem, device.name, report_progress, build_retriever(model), curve.append)
    epochs = harness.fit(seed=0).best_epoch
    return replace(recipe, epochs=epochs, curve=curve, validation=harness.measure(problem.validation))


def learn_all(spec: ModelSpec, recipe: Recipe, log: Checkins, device: Device) -> tuple[Recipe, Weights]:
    """Fit on the whole log, and return weights that have been shown to give the same scores."""
    file_watch = watch(spec)
    recipe = with_todays_settings(spec, recipe)
    model = _ready(spec, recipe, log, device)
    model.fit(log, context_for(model, log, recipe, device=device.name, progress=report_progress))
    state = state_of(model, log)
    probes = probe_scores(model, log, recipe)
    if state.tree is not None:
        # Loading uses the CPU, so its scores are the ones to keep.
        model = build_model(spec, recipe.settings)
        fitted = probes
        restore(model, state, log, recipe)
        probes = probe_scores(model, log, recipe)
        if not are_alike(probes, fitted, 2e-2):
            raise ModelError(
                "its scores change when it is saved and loaded. It must keep all that it learns in itself."
            )
    newcomers = serves_newcomers(model, log, recipe)
    sources = {name: found for name, found in located(file_watch.files()).items() if name.endswith(".py")}
    return recipe, Weights(state.tree, state.arrays, code_stamp(spec, model), sources, probes.tolist(), newcomers)


def is_current(spec: ModelSpec, saved: Saved) -> bool:
    """Whether loading would use the saved weights."""
    recipe = with_todays_settings(spec, saved.recipe)
    return restored(spec, recipe, saved.weights, saved.history.learned) is not None


def _ready(spec: ModelSpec, recipe: Recipe, log: Checkins, device: Device) -> Model:
    prepare_process(device, None)
    model = build_model(spec, recipe.settings)
    if reason := model.cannot_run(log):
        raise InputError(f"{spec.name} cannot be fitted on this data: {reason}")
    check_memory(model, log)
    return model
