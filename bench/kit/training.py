"""The training loop that all our neural models share, with early stopping on validation data."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from bench.errors import ModelError
from bench.kit.checkins import Checkins
from bench.kit.context import Context
from bench.kit.model import Model, Settings
from bench.kit.precision import mixed_precision

Share = Annotated[float, Field(ge=0, le=1)]
DropRate = Annotated[float, Field(ge=0, lt=1)]
Schedule = Literal["constant", "linear"]


class EpochSettings(Settings):
    """The settings of the loop over epochs."""

    epochs: PositiveInt = 50
    """The most epochs to train. Early stopping may end sooner; see `patience`."""
    batch_size: PositiveInt = 4096
    """The number of training samples in a step. A sample is a visited pair, or a check-in to predict."""
    learning_rate: PositiveFloat = 1e-3
    validate_every: PositiveInt = 1
    """The number of epochs from one validation to the next. The last epoch is validated too."""
    patience: PositiveInt = 5
    """Training stops after this many validations in a row without a new best."""


class TrainingSettings(EpochSettings):
    """The settings of training by Adam."""

    schedule: Schedule = "constant"
    """`linear` lowers the rate step by step, to zero at the end of the last epoch."""
    warmup: Share = 0
    """The share of `epochs` over which the rate first rises from zero."""
    mixed_precision: bool = True
    """Multiply matrices in bfloat16, or TF32 on a GPU, while training, if the hardware can. Scoring never does."""

    def optimizer_for(self, parameters: Iterable[Any]) -> torch.optim.Optimizer:
        return torch.optim.Adam(parameters, self.learning_rate, fused=True)


class DecaySettings(TrainingSettings):
    """The settings of training by Adam or AdamW with weight decay."""

    weight_decay: NonNegativeFloat = 0
    decoupled_decay: bool = True
    """Whether the decay is AdamW's. If not, it is an L2 term in Adam's gradient."""

    def optimizer_for(self, parameters: Iterable[Any]) -> torch.optim.Optimizer:
        kind = torch.optim.AdamW if self.decoupled_decay else torch.optim.Adam
        return kind(parameters, self.learning_rate, weight_decay=self.weight_decay, fused=True)


class EpochModel(Model):
    """Trains an epoch at a time, and ends with the weights and buffers that did best on validation data."""

    settings: EpochSettings
    network: nn.Module

    @abstractmethod
    def build(self, train: Checkins, context: Context) -> nn.Module:
        """Prepare graphs and training samples, and return the untrained network."""

    @abstractmethod
    def train_epoch(self, epoch: int, context: Context) -> float:
        """Train for an epoch, which is counted from 0, and return its loss."""

    def prepare_scoring(self) -> None:
        """Compute what all queries share. It is called whenever the weights have changed."""

    def count_parameters(self) -> int:
        return sum(weights.numel() for weights in self.network.parameters() if weights.requires_grad)

    def fit(self, train: Checkins, context: Context) -> None:
        settings = self.settings
        self.network = self.build(train, context).to(context.device)
        best_metric = -math.inf
        best_state: dict[str, Tensor] = {}
        validations_without_gain = 0
        # If only the last epoch would be validated, there is nothing to choose between.
        has_one_candidate = settings.epochs <= settings.validate_every
        for epoch in range(1, settings.epochs + 1):
            self.network.train()
            with context.epoch():
                loss = self.train_epoch(epoch - 1, context)
            context.log(loss=loss)
            if not math.isfinite(loss):
                raise ModelError(f"the loss became {loss} in epoch {epoch}. Try a lower learning_rate.")
            is_last = epoch == settings.epochs
            if epoch == context.last_epoch or (is_last and has_one_candidate):
                context.best_epoch = epoch
                self.freeze()
                return
            is_due = is_last or epoch % settings.validate_every == 0
            if context.last_epoch or not is_due:
                continue
            self.freeze()
            metric = context.validate()
            # A tie goes to the later epoch: on little data the metric saturates before the model does.
            if metric >= best_metric:
                best_state = {name: each.clone() for name, each in self.learned().items()}
                context.best_epoch = epoch
            validations_without_gain = 0 if metric > best_metric else validations_without_gain + 1
            best_metric = max(best_metric, metric)
            if validations_without_gain == settings.patience or context.has_had_enough():
                break
        self.network.load_state_dict(best_state, strict=False)
        self.freeze()

    def learned(self) -> dict[str, Tensor]:
        """The weights and buffers, less those that are frozen."""
        frozen = {name for name, weights in self.network.named_parameters() if not weights.requires_grad}
        return {name: values for name, values in self.network.state_dict().items() if name not in frozen}

    def restore(self, train: Checkins, context: Context, learned: dict[str, Tensor]) -> None:
        """Rebuild the network for these training rows, and load what `learned` returned after a fit on them."""
        self.network = self.build(train, context).to(context.device)
        unmatched = learned.keys() ^ self.learned().keys()
        if unmatched:
            raise KeyError(min(unmatched))
        self.network.load_state_dict(learned, strict=False)
        self.freeze()

    def freeze(self) -> None:
        """Make the model ready to score with the weights that it has now."""
        self.network.eval()
        with torch.no_grad():
            self.prepare_scoring()


class NeuralModel(EpochModel):
    """Trains by gradient descent. A subclass builds a network, makes each epoch's batches and gives a batch's loss."""

    settings: TrainingSettings

    @abstractmethod
    def batches(self, epoch: int) -> Sequence[Any]:
        """The batches of an epoch, which is counted from 0."""

    @abstractmethod
    def loss(self, batch: Any) -> Tensor:
        """The batch's loss, as a tensor with one number."""

    def make_optimizer(self) -> torch.optim.Optimizer:
        return self.settings.optimizer_for(self.network.parameters())

    def step(self, batch: Any) -> Tensor:
        """Learn from one batch, and return its loss."""
        self.optimizer.zero_grad()
        loss = self.loss(batch)
        loss.backward()
        self.optimizer.step()
        return loss.detach()

    def train_epoch(self, epoch: int, context: Context) -> float:
        settings = self.settings
        if epoch == 0:
            self.optimizer = self.make_optimizer()
        batches = self.batches(epoch)
        # The sum stays on the device, so that no step waits for it.
        total = torch.zeros((), device=context.device)
        with mixed_precision(settings.mixed_precision, context.device):
            for step, batch in enumerate(batches):
                done = (epoch + step / len(batches)) / settings.epochs
                context.progress(done, f"epoch {epoch + 1}/{settings.epochs}")
                rising = min(done / settings.warmup, 1) if settings.warmup else 1
                falling = 1 - done if settings.schedule == "linear" else 1
                for group in self.optimizer.param_groups:
                    group["lr"] = settings.learning_rate * rising * falling
                total += self.step(batch)
        return total.item() / max(len(batches), 1)


def decay_groups(network: nn.Module, decayed: Iterable[nn.Parameter], decay: float) -> list[dict[str, Any]]:
    """Optimiser groups in which only `decayed` have weight decay."""
    chosen = set(decayed)
    return [
        {"params": [weights for weights in network.parameters() if weights in chosen], "weight_decay": decay},
        {"params": [weights for weights in network.parameters() if weights not in chosen], "weight_decay": 0.0},
    ]
