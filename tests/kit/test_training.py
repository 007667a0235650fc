import pytest
import torch

from bench.kit import ModelError
from bench.kit.training import NeuralModel, TrainingSettings
from support import context_for


class Climber(NeuralModel):
    """Its one weight rises by the learning rate in each step."""

    slope = -1.0

    def build(self, train, context):
        network = torch.nn.Linear(1, 1, bias=False)
        torch.nn.init.zeros_(network.weight)
        return network

    def batches(self, epoch):
        return [epoch]

    def loss(self, batch):
        return self.network.weight.sum() * (self.slope if batch == 2 else -1)

    def prepare_scoring(self):
        self.height = self.network.weight.item()

    def score(self, queries):
        raise NotImplementedError


def climb(metrics, kind=Climber, **settings):
    model, context = kind(TrainingSettings(learning_rate=1, **settings)), context_for(validate=iter(metrics).__next__)
    model.fit(None, context)
    return len(context.epoch_spans), context.best_epoch, pytest.approx(model.height, abs=1e-4)


def test_it_stops_after_its_patience_and_returns_to_the_best_epoch():
    assert climb([0.1, 0.3, 0.2, 0.5, 0.4, 0.4, 0.9], patience=2) == (6, 4, 4)


def test_the_last_epoch_is_always_validated():
    assert climb([0.1, 0.2], epochs=5, validate_every=3) == (5, 5, 5)


def test_a_single_candidate_epoch_needs_no_validation():
    assert climb([], epochs=3, validate_every=3) == (3, 3, 3)


def test_the_linear_schedule_falls_to_zero():
    assert climb([1, 2, 3, 4], epochs=4, schedule="linear") == (4, 4, 1 + 0.75 + 0.5 + 0.25)


def test_warmup_rises_from_zero():
    assert climb([1, 2, 3, 4], epochs=4, warmup=0.5) == (4, 4, 0 + 0.5 + 1 + 1)


def test_a_nan_loss_names_its_epoch():
    with pytest.raises(ModelError, match="nan in epoch 3"):
        climb([0.1, 0.2], type("Diverging", (Climber,), {"slope": float("nan")}))
