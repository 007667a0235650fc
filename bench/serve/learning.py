"""The fits behind a saved model. Each runs in a worker process."""

from dataclasses import replace

from bench.errors import InputError, ModelError
from bench.evaluate.harness import Harness
from bench.kit import Checkins, Model
from bench.protocol.cases import Problem
from bench.registry import Entry
from bench.registry.description import build_model, build_retriever
from bench.registry.files import located
from bench.registry.watching import watch
from bench.run.machine import Device, prepare_process
from bench.run.memory import check_memory
from bench.run.processes import report_progress
from bench.serve.loading import are_alike, code_stamp, probe_scores, restored, serves_newcomers, with_todays_settings
from bench.serve.saved import Recipe, Saved, Weights
from bench.serve.state import context_for, restore, state_of


def choose_epochs(entry: Entry, recipe: Recipe, problem: Problem, device: Device) -> Recipe:
    """Fit on the training period, and note where validation stopped it."""
    model, curve = _ready(entry, recipe, problem.train, device), list[float]()
    harness = Harness(model, problem, device.name, report_progress, build_retriever(model), curve.append)
    epochs = harness.fit(seed=0).best_epoch
    return replace(recipe, epochs=epochs, curve=curve, validation=harness.measure(problem.validation))


def learn_all(entry: Entry, recipe: Recipe, log: Checkins, device: Device) -> tuple[Recipe, Weights]:
    """Fit on the whole log, and return weights that have been shown to give the same scores."""
    file_watch = watch(entry)
    recipe = with_todays_settings(entry, recipe)
    model = _ready(entry, recipe, log, device)
    model.fit(log, context_for(model, log, recipe, device=device.name, progress=report_progress))
    state = state_of(model, log)
    probes = probe_scores(model, log, recipe)
    if state.tree is not None:
        # Loading uses the CPU, so its scores are the ones to keep.
        model, fitted = build_model(entry, recipe.settings), probes
        restore(model, state, log, recipe)
        probes = probe_scores(model, log, recipe)
        if not are_alike(probes, fitted, 2e-2):
            raise ModelError(
                "its scores change when it is saved and loaded. It must keep all that it learns in itself."
            )
    newcomers = serves_newcomers(model, log, recipe)
    sources = {name: found for name, found in located(file_watch.files()).items() if name.endswith(".py")}
    return recipe, Weights(state.tree, state.arrays, code_stamp(entry, model), sources, probes.tolist(), newcomers)


def is_current(entry: Entry, saved: Saved) -> bool:
    """Whether loading would use the saved weights."""
    recipe = with_todays_settings(entry, saved.recipe)
    return restored(entry, recipe, saved.weights, saved.history.learned) is not None


def _ready(entry: Entry, recipe: Recipe, log: Checkins, device: Device) -> Model:
    prepare_process(device, None)
    model = build_model(entry, recipe.settings)
    if reason := model.cannot_run(log):
        raise InputError(f"{entry.name} cannot be fitted on this data: {reason}")
    check_memory(model, log)
    return model
