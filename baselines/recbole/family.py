"""RecBole's own general, sequential and knowledge-aware models, such as recbole:SASRec.

RecBole builds the model, samples its batches and trains each epoch. The split, early stopping and evaluation
are ours. It sees training check-ins at catalogue POIs: distinct pairs, or whole timelines for a sequential
model. Knowledge-aware models get S²DCRec's graph of POI attributes. Both presets are RecBole's defaults.
"""

import contextlib
import importlib.util
import json
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from pydantic import PositiveInt, field_validator
from torch import nn
lazy from recbole.config import Config
lazy from recbole.data import create_dataset, data_preparation
lazy from recbole.data.interaction import Interaction
lazy from recbole.utils import ModelType, get_model, get_trainer

from bench.kit import Checkins, Context, ModelError, Queries, Trial
from bench.kit.profiles import score_by_user
from bench.kit.training import EpochModel, EpochSettings

from .compatibility import supply_what_recbole_expects
from .export import DATASET, write_atomic_files

_PAIRS_PER_BLOCK = 1 << 16


class RecBoleSettings(EpochSettings):
    name: str
    """The model's name in RecBole, such as SASRec."""
    width: PositiveInt | None = None
    """RecBole's `embedding_size`. Its other sizes go in `config`."""
    batch_size: PositiveInt = 2048
    epochs: PositiveInt = 300
    patience: PositiveInt = 10
    config: dict[str, Any] = {}  # noqa: RUF012 - pydantic copies it
    """Any other RecBole settings, as JSON."""

    @field_validator("config", mode="before")
    @classmethod
    def _parse(cls, value: Any) -> Any:
        return json.loads(value) if isinstance(value, str) else value

    @classmethod
    def suggest(cls, trial: Trial) -> dict[str, Any]:
        return {"learning_rate": trial.suggest_float("learning_rate", 1e-4, 1e-2, log=True)}


class RecBole(EpochModel):
    settings: RecBoleSettings
    network: Any
    title = "RecBole"
    tasks = ("topk", "ctr", "next")
    version = 2
    cost = 300

    def note(self) -> str:
        return "RecBole's implementation"

    def build(self, train: Checkins, context: Context) -> nn.Module:
        if importlib.util.find_spec("recbole") is None:
            raise ModelError(
                "it needs RecBole. In poimark's folder, run: "
                "pip install '.[recbole]' && pip install --no-deps recbole==1.2.1"
            )
        supply_what_recbole_expects()
        warnings.filterwarnings("ignore", module="recbole")  # Pages about its use of old libraries.
        # RecBole reads the command line, and writes logs into the working directory.
        with (
            tempfile.TemporaryDirectory() as folder,
            contextlib.chdir(folder),
            mock.patch.object(sys, "argv", sys.argv[:1]),
        ):
            return self._assemble(train, context)

    def train_epoch(self, epoch: int, context: Context) -> float:
        context.progress(epoch / self.settings.epochs, f"epoch {epoch + 1}/{self.settings.epochs}")
        return float(np.sum(self._trainer._train_epoch(self._batches, epoch) or 0))

    def prepare_scoring(self) -> None:
        """Graph models cache their final vectors, which would outlive a return to the best epoch."""
        for name in vars(self.network):
            if name.startswith("restore_"):
                setattr(self.network, name, None)

    def score(self, queries: Queries) -> np.ndarray:
        if self._sequential:
            return self._predict(self._sequences(queries))
        popularity = self._train.visitors / self._train.n_users
        return score_by_user(queries, self._train, lambda users: self._predict(self._who(users)), popularity)

    def _assemble(self, train: Checkins, context: Context) -> nn.Module:
        try:
            kind = get_model(self.settings.name)
        except (ValueError, AttributeError, ImportError) as error:
            raise ModelError(f"RecBole has no model '{self.settings.name}' that loads here. Case matters.") from error
        if kind.type not in (ModelType.GENERAL, ModelType.TRADITIONAL, ModelType.SEQUENTIAL, ModelType.KNOWLEDGE):
            raise ModelError("only RecBole's general, sequential and knowledge-aware models are supported.")
        self._train = train
        self._sequential = kind.type == ModelType.SEQUENTIAL
        write_atomic_files(train, Path.cwd(), keep_repeats=self._sequential)
        self._config = config = self._configure(context.device)
        self._batches = data_preparation(config, create_dataset(config))[0]
        dataset = self._batches._dataset
        self._user_ids = _ids(dataset.field2token_id["user_id"], train.n_users)
        self._item_ids = _ids(dataset.field2token_id["item_id"], train.n_pois)
        self._n_items = dataset.item_num
        network = kind(config, dataset).to(context.device)
        self._trainer = get_trainer(kind.type, self.settings.name)(config, network)
        self._trainer.tensorboard.close()
        return network

    def _configure(self, device: str) -> Any:
        settings = self.settings
        ours = {
            "data_path": str(Path.cwd()),
            "load_col": {
                "inter": ["user_id", "item_id", "timestamp"],
                "kg": ["head_id", "relation_id", "tail_id"],
                "link": ["item_id", "entity_id"],
            },
            "eval_args": {"split": {"RS": [1, 0, 0]}, "order": "TO", "group_by": "none", "mode": "full"},
            "train_batch_size": settings.batch_size,
            "learning_rate": settings.learning_rate,
            "seed": torch.initial_seed(),
            "use_gpu": device != "cpu",
            "gpu_id": "" if device == "cpu" else device.partition(":")[2] or "0",
        } | ({"embedding_size": settings.width} if settings.width else {})
        # A model with a softmax loss refuses RecBole's default of sampled negatives.
        probe = Config(settings.name, DATASET, config_dict=ours | {"train_neg_sample_args": None} | settings.config)
        unsampled = {"train_neg_sample_args": None} if probe["loss_type"] == "CE" else {}
        return Config(settings.name, DATASET, config_dict=ours | unsampled | settings.config)

    def _who(self, users: np.ndarray) -> dict[str, np.ndarray]:
        return {"user_id": self._user_ids[users]}

    def _sequences(self, queries: Queries) -> dict[str, np.ndarray]:
        history = queries.history()
        longest = self._config["MAX_ITEM_LIST_LENGTH"]
        items = self._item_ids[queries.log.poi[history.values]]
        lists = np.zeros((len(queries), longest), np.int64)
        lengths = np.ones(len(queries), np.int64)
        for query, own in enumerate(np.split(items, history.offsets[1:-1])):
            latest = own[own > 0][-longest:]
            lists[query, : len(latest)] = latest
            lengths[query] = max(len(latest), 1)
        return self._who(queries.known_user) | {"item_id_list": lists, "item_length": lengths}

    def _predict(self, fields: dict[str, np.ndarray]) -> np.ndarray:
        asking = Interaction({name: torch.tensor(values) for name, values in fields.items()}).to(self._config["device"])
        try:
            scores = self.network.full_sort_predict(asking)
        except NotImplementedError:
            size = max(_PAIRS_PER_BLOCK // self._n_items, 1)
            items = torch.arange(self._n_items)
            blocks = []
            for start in range(0, len(asking), size):
                pairs = asking[start : start + size].repeat_interleave(self._n_items)
                pairs["item_id"] = items.repeat(len(pairs) // self._n_items).to(self._config["device"])
                blocks.append(self.network.predict(pairs))
            scores = torch.cat(blocks)
        return scores.view(len(asking), -1).cpu().numpy()[:, self._item_ids[:-1]]


def _ids(tokens: dict[str, int], count: int) -> np.ndarray:
    """RecBole's id for each of our numbers, and last for "unknown", which is its padding."""
    return np.array([tokens.get(str(number), 0) for number in range(count)] + [0])
