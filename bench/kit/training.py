"""The training loop that all our neural models share, with early stopping on validation data."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from bench.errors import ModelError
from bench.kit.checkins import Checkins
from bench.kit.context import Context
from bench.kit.model import Model, Settings


class TrainingSettings(Settings):
    epochs: PositiveInt = 50
    """At most."""
    batch_size: PositiveInt = 4096
    learning_rate: PositiveFloat = 1e-3
    schedule: Literal["constant", "linear"] = "constant"
    """`linear` lowers the rate step by step, to zero at the end of the last epoch."""
    validate_every: PositiveInt = 1
    """Epochs between validations. The last epoch is always validated."""
    patience: PositiveInt = 5
    """Validations without a new best before training stops."""


class NeuralModel(Model):
    """A subclass builds a network, deals each epoch's batches and gives a batch's loss.

    `fit` ends with the weights and buffers of the epoch that did best on validation data.
    """

    settings: TrainingSettings
    network: nn.Module

    @abstractmethod
    def build(self, train: Checkins, context: Context) -> nn.Module:
        """Prepare graphs and training samples, and return the untrained network."""

    @abstractmethod
    def batches(self, epoch: int) -> Sequence[Any]:
        """The batches of an epoch, which is counted from 0."""

    @abstractmethod
    def loss(self, batch: Any) -> Tensor:
        """One number to minimise."""

    def make_optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.network.parameters(), self.settings.learning_rate, fused=True)

    def prepare_scoring(self) -> None:
        """Compute what all queries share. It is called whenever the weights have changed."""

    def count_parameters(self) -> int:
        return sum(weights.numel() for weights in self.network.parameters() if weights.requires_grad)

    def fit(self, train: Checkins, context: Context) -> None:
        settings = self.settings
        self.network = self.build(train, context).to(context.device)
        optimizer = self.make_optimizer()
        best_metric, best_state, setbacks = -math.inf, {}, 0
        for epoch in range(1, settings.epochs + 1):
            with context.epoch():
                self._train_epoch(epoch - 1, optimizer, context)
            if epoch % settings.validate_every and epoch < settings.epochs:
                continue
            self._freeze()
            metric = context.validate()
            # A tie goes to the later epoch: on little data the metric saturates before the model does.
            if metric >= best_metric:
                best_state = {name: value.clone() for name, value in self.network.state_dict().items()}
                context.best_epoch = epoch
            setbacks = 0 if metric > best_metric else setbacks + 1
            best_metric = max(best_metric, metric)
            if setbacks == settings.patience:
                break
        self.network.load_state_dict(best_state)
        self._freeze()

    def _train_epoch(self, epoch: int, optimizer: torch.optim.Optimizer, context: Context) -> None:
        settings = self.settings
        self.network.train()
        batches = self.batches(epoch)
        # The sum stays on the device, so that no step waits for it.
        total = torch.zeros((), device=context.device)
        for step, batch in enumerate(batches):
            done = (epoch + step / len(batches)) / settings.epochs
            context.progress(done, f"epoch {epoch + 1}/{settings.epochs}")
            if settings.schedule == "linear":
                for group in optimizer.param_groups:
                    group["lr"] = settings.learning_rate * (1 - done)
            optimizer.zero_grad()
            loss = self.loss(batch)
            loss.backward()
            optimizer.step()
            total += loss.detach()
        if not total.isfinite():
            raise ModelError(f"the loss became {total.item()} in epoch {epoch + 1}. Try a lower learning_rate.")

    def _freeze(self) -> None:
        self.network.eval()
        with torch.no_grad():
            self.prepare_scoring()


def decay_groups(network: nn.Module, decayed: Iterable[nn.Parameter], decay: float) -> list[dict[str, Any]]:
    """Optimiser groups in which only `decayed` have weight decay."""
    chosen = set(decayed)
    return [
        {
            "params": [each for each in network.parameters() if (each in chosen) == has],
            "weight_decay": decay * has,
        }
        for has in (True, False)
    ]
