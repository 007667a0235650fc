import numpy as np
import pytest
import torch
import torch.nn.functional as F

from bench.kit import simd
from bench.kit.queries import training_queries
from bench.kit.sampled_softmax import CandidateSampler
from support import assert_same_function, built, fitted

EVERY_POI = 10**6


@pytest.fixture
def samples(town):
    """The training rows, and the users and targets of some of their queries."""
    train = town["next"].train
    queries, targets = training_queries(train, False)
    return train, queries.user[::40], targets[::40]


@pytest.mark.parametrize("devices", [("cpu",), ()], ids=["kernels", "tensors"])
@pytest.mark.parametrize("smoothing", [0, 0.2])
def test_with_every_poi_drawn_the_loss_is_the_exact_one(samples, float64, monkeypatch, devices, smoothing):
    monkeypatch.setattr(simd, "_KERNEL_DEVICES", devices)
    train, users, targets = samples
    candidates = CandidateSampler(train, 5, EVERY_POI, np.random.default_rng(0)).draw(users, targets)
    states = torch.randn(len(users), 7, requires_grad=True)
    table = torch.randn(train.n_pois, 7, requires_grad=True)
    bias = torch.randn(train.n_pois, requires_grad=True)
    found = candidates.loss(candidates.logits(states, table) + candidates.take(bias), smoothing)
    expected = F.cross_entropy(states @ table.T + bias, torch.tensor(targets), label_smoothing=smoothing)
    assert_same_function(found, expected, [states, table, bias])


def test_each_poi_counts_once_on_average_and_the_users_favourite_always(samples):
    train, users, targets = samples
    sampler = CandidateSampler(train, 3, train.n_pois // 4, np.random.default_rng(0))
    counts = np.zeros((4000, len(users), train.n_pois), np.float32)
    for count in counts:
        candidates = sampler.draw(users, targets)
        np.add.at(count, (np.arange(len(users))[:, None], candidates.pois), candidates.weights)
    assert (counts == 0).mean() > 0.5
    np.testing.assert_allclose(counts.mean(axis=0), 1, atol=0.2)
    favourites = train.visit_counts[users].toarray().argmax(axis=1)
    for sure in (targets, favourites):
        assert (counts[:, np.arange(len(users)), sure] == 1).all()


@pytest.mark.parametrize("name", ["lstm", "flashback", "plspl", "getnext", "sthgcn", "hgl"])
def test_a_models_sampled_loss_is_its_exact_one_when_all_is_drawn(name, town):
    train = town["next"].train
    model = built(name, train)
    batch = model.batches(0)[0]
    exact = model.loss(batch)
    model._sampler = CandidateSampler(train, 4, EVERY_POI, np.random.default_rng(0))
    torch.testing.assert_close(model.loss(batch), exact)


def test_a_sampled_softmax_learns_as_well_as_the_exact_one(town):
    sampled = fitted("lstm", town["next"], sampled_pois=12, own_pois=6)
    exact = fitted("lstm", town["next"], sampled_pois=0)
    assert sampled.model.draw_candidates(np.arange(3)) is not None
    assert "sampled softmax" in sampled.model.note()
    assert "sampled softmax" not in exact.model.note()
    assert sampled.context.validate() > 0.9 * exact.context.validate()
