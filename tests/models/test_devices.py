"""Every model on a GPU if there is one, and every one with a network on a stand-in."""

import sys

import numpy as np
import pytest
import torch

from bench.evaluate.harness import Harness
from bench.evaluate.scoring import score_matrix
from bench.kit.training import EpochModel, NeuralModel
from bench.protocol.tasks import TASKS
from bench.registry import find_model, registered_models
from bench.registry.info import build_retriever
from bench.run.job import fit_and_predict
from pretend_gpu import DEVICE, PretendGpu
from support import context_for, fitted, model_of, write_model

needs_gpu = [pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]
NEURAL = [
    name for name, spec in registered_models().items() if issubclass(spec.load(), NeuralModel) and spec.load().in_all
]


def on_the_cpu(name, model, problem, **settings):
    """The same weights, in a model that never left the CPU."""
    twin, learned = model_of(name, **settings), {key: each.cpu() for key, each in model.learned().items()}
    twin.restore(problem.train, context_for(problem.task.name), learned)
    return twin


def assert_same_scores(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-3 * np.abs(expected).max())


@pytest.mark.parametrize("name", NEURAL)
def test_a_network_stays_on_its_device_and_a_step_never_waits(name, town, monkeypatch):
    for module in ("torch.optim.adam", "torch.optim.adamw"):  # Before torch 2.7, each has its own check.
        monkeypatch.setattr(sys.modules[module], "_device_dtype_check_for_fused", lambda *_: None, raising=False)
    settings = {"epochs": 1, "batch_size": 256, "mixed_precision": False}
    model, gpu, waits = model_of(name, **settings), PretendGpu(), []
    problem, step = town[TASKS[model.tasks[0]].fitted_for], model.step

    def counted(batch):
        gpu.waits.clear()
        loss = step(batch)
        waits.append(list(gpu.waits))
        return loss

    model.step, queries = counted, problem.test.queries[:20]
    with gpu:
        model.fit(problem.train, context_for(problem.task.name, device=DEVICE.type))
        assert {each.device for each in model.network.parameters()} == {DEVICE}
        scores, twin = score_matrix(model, queries), on_the_cpu(name, model, problem, **settings)
    assert {len(each) for each in waits} == {0}, waits[-1]
    assert_same_scores(scores, score_matrix(twin, queries))


def test_the_stand_in_notices_mixing_and_waiting():
    with PretendGpu() as gpu:
        there = torch.ones(3, device=DEVICE) + torch.arange(3.0).to(DEVICE, non_blocking=True)
        assert not gpu.waits
        assert there.sum().item() == 6
        there[there > 1], there.cpu(), torch.ones(3).to(DEVICE)
        assert len(gpu.waits) == 4
        with pytest.raises(AssertionError, match="mixes devices"):
            there + torch.ones(3)


@pytest.mark.parametrize("name", [pytest.param(name, marks=needs_gpu) for name in registered_models()])
def test_scores_on_cuda_are_the_cpus(name, offline, town):
    model = model_of(name, **offline)
    problem = town[TASKS[model.tasks[0]].fitted_for]
    Harness(model, problem, "cuda", retriever=build_retriever(model)).fit(0)
    if name in NEURAL:
        twin = on_the_cpu(name, model, problem)
    elif isinstance(model, EpochModel):  # A re-ranker, whose own part is hard to move.
        assert np.isfinite(score_matrix(model, problem.test.queries[:5])).any()
        return
    else:
        twin = fitted(name, problem).model
    assert_same_scores(*(score_matrix(each, problem.test.queries) for each in (model, twin)))


@pytest.mark.parametrize("megabytes", [pytest.param(256, marks=needs_gpu)])
def test_the_profiler_sees_a_known_allocation(town, tmp_path, megabytes):
    fit = f"import torch; torch.empty({megabytes} << 20, dtype=torch.uint8, device=context.device)"
    before = torch.cuda.memory_allocated() / 2**20
    found = fit_and_predict(
        find_model(str(write_model(tmp_path, "hog", fit=fit))), town["next"], "cuda", settings={}, seed=0
    )
    assert found.costs["peak_device_memory_mb"] - before == pytest.approx(megabytes, abs=2)
