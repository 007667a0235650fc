"""Self-supervised rationalisation of a knowledge graph (Yang, Huang, Xia and Huang, KDD 2023).

The graph is S²DCRec's: POIs and their attributes, with inverse relations. For a triple (h, r, t), per head,

    f = (e_h W) · ((e_t W) ⊙ r) / √head width        e_h ← Σ softmax(f) e_t ⊙ r        e_u ← mean of u's POIs

Layers are scaled to unit length and summed, and s = z_u · z_i. Each step keeps half of the triples and visits,
and rates triples by ρ = degree · softmax(f). It hides the most important triples and reconstructs them, and
contrasts a view of the important triples with a view of the important visits:

    L = L_BPR + mask_weight · L_mask + contrast_weight · L_contrast

Departures from the authors' code: every relation is trained, where theirs drops the last. The number of masked
triples is capped on small graphs.
"""

from typing import Annotated, Any, ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from scipy import sparse
from torch import Tensor, nn

from bench.kit import Checkins, Context, Trial
from bench.kit.attention import attend, dots
from bench.kit.bpr import bpr_loss
from bench.kit.dropout import Dropout
from bench.kit.graphs import Lists, SparseMatrix, bipartite, normalise_rows
from bench.kit.knowledge import RELATIONS, poi_attributes
from bench.kit.layers import rows_of, to_tensor, unit_rows, xavier_table
from bench.kit.pairwise import PairwiseModel
from bench.kit.ragged import Ragged
from bench.kit.training import DropRate, TrainingSettings

_HEADS = 2


class KgRecSettings(TrainingSettings):
    """`tuned-defaults.json` overrides some of these values. `python -m bench list kgrec` shows those in use."""

    width: Annotated[int, Field(gt=0, multiple_of=_HEADS)] = 64
    layers: PositiveInt = 2
    dropout: DropRate = 0.1
    masked_triples: PositiveInt = 256
    mask_weight: NonNegativeFloat = 0.1
    contrast_weight: NonNegativeFloat = 0.01
    temperature: PositiveFloat = 1
    l2: NonNegativeFloat = 1e-5
    learning_rate: PositiveFloat = 3e-3
    epochs: PositiveInt = 80
    validate_every: PositiveInt = 2
    patience: PositiveInt = 8

    paper: ClassVar = {"width": 64, "l2": 1e-5, "learning_rate": 1e-4, "batch_size": 1024, "epochs": 1000}

    @classmethod
    def suggest(cls, trial: Trial) -> dict[str, Any]:
        return {
            "layers": trial.suggest_int("layers", 1, 3),
            "mask_weight": trial.suggest_float("mask_weight", 0.01, 1, log=True),
            "contrast_weight": trial.suggest_float("contrast_weight", 1e-3, 0.1, log=True),
            "temperature": trial.suggest_float("temperature", 0.1, 1, log=True),
            "l2": trial.suggest_float("l2", 1e-6, 1e-1, log=True),
            "learning_rate": trial.suggest_float("learning_rate", 3e-4, 1e-2, log=True),
        }


class _Network(nn.Module):
    """Entities are POIs, then attributes. A triple's relation follows from its attribute and its direction."""

    relation_of: Tensor

    def __init__(self, train: Checkins, settings: KgRecSettings, rng: np.random.Generator) -> None:
        super().__init__()
        self.settings = settings
        self.rng = rng
        self.n_pois = train.n_pois
        attributes = poi_attributes(train)
        self.n_entities = train.n_pois + len(attributes.relation)
        triples = bipartite(attributes.triples).tocoo()
        self.heads = triples.row.astype(np.int64)
        self.tails = triples.col.astype(np.int64)
        of_attribute = attributes.relation[np.maximum(self.heads, self.tails) - train.n_pois]
        self.triple_relation = of_attribute + len(RELATIONS) * (self.heads >= train.n_pois)
        self.visits = normalise_rows(train.visited).tocoo()
        self.all_visits = SparseMatrix(self.visits)
        self.register_buffer("relation_of", torch.tensor(attributes.relation), persistent=False)

        width = settings.width
        self.users = xavier_table(train.n_users, width=width)
        self.entities = xavier_table(self.n_entities, width=width)
        self.relations = xavier_table(2 * len(RELATIONS), width=width)
        self.projection = nn.Parameter(nn.init.xavier_uniform_(torch.empty(width, width)))
        self.dropout = Dropout(settings.dropout)
        self.view_heads = nn.ModuleList(
            nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width)) for _ in range(2)
        )

    def forward(self) -> Tensor:
        users, entities = self.encode(np.arange(len(self.heads)), self.all_visits)
        return torch.cat([users, entities[: self.n_pois]])

    def encode(self, triples: np.ndarray, visits: SparseMatrix) -> tuple[Tensor, Tensor]:
        """The summed layers of the users and of the entities, on the graph of these triples and visits."""
        lists = self._lists(triples)
        as_head, as_tail = self._relation_factors()
        user_total: Tensor = self.users
        entities: Tensor = self.entities
        entity_total = entities
        for _ in range(self.settings.layers):
            projected = entities @ self.projection
            parts = (
                projected * as_head / (self.settings.width / _HEADS) ** 0.5,
                projected * as_tail,
                entities * as_tail,
            )
            query, key, value = (part.unflatten(1, (_HEADS, -1)) for part in parts)
            pooled = attend(query, lists, key, value).flatten(1)
            user_total = user_total + self._finish(visits(entities[: self.n_pois]))
            entities = self._finish(pooled * as_head)
            entity_total = entity_total + entities
        return user_total, entity_total

    def loss(self, batch: Tensor) -> Tensor:
        settings = self.settings
        rng = self.rng
        triples = self._half_of_each_relation()
        visits = np.flatnonzero(rng.random(self.visits.nnz) < 0.5)
        importance = self._importance(triples)
        ranked = np.argsort(-(importance + rng.gumbel(size=len(triples))))
        count = min(settings.masked_triples, len(triples) // 4)
        hidden = np.zeros(len(triples), bool)
        hidden[ranked[:count]] = hidden[rng.choice(len(triples), count, replace=False)] = True

        users, entities = self.encode(triples[~hidden], self._on_device(self._visit_matrix(visits, 2)))
        vectors = torch.cat([users, entities[: self.n_pois]])
        heads, tails, relations = self._rows_of_triples(entities, triples[hidden])
        reconstruction = F.softplus(-(heads * tails * relations).sum(dim=1)).sum() / max(len(heads), 1)
        views = (
            self._knowledge_view(triples[np.sort(ranked[: len(triples) // 2])]),
            self._visit_view(visits, triples, importance),
        )
        return (
            bpr_loss(vectors, batch, settings.l2)
            + settings.mask_weight * reconstruction
            + settings.contrast_weight * self._contrast(views)
        )

    def _half_of_each_relation(self) -> np.ndarray:
        by_relation = (np.flatnonzero(self.triple_relation == each) for each in range(len(self.relations)))
        return np.sort(np.concatenate([self.rng.choice(each, len(each) // 2, replace=False) for each in by_relation]))

    @torch.no_grad()
    def _importance(self, triples: np.ndarray) -> np.ndarray:
        """The (triples,) rationale scores ρ: the head's degree times the softmax of f over its triples."""
        heads, tails = (self.entities @ self.projection * factors for factors in self._relation_factors())
        logits = dots(heads, self._lists(triples), tails) / (_HEADS * (self.settings.width / _HEADS) ** 0.5)
        weights = np.exp(logits.double().cpu().numpy())
        head = self.heads[triples]
        return weights / np.bincount(head, weights)[head] * np.bincount(head)[head]

    def _knowledge_view(self, triples: np.ndarray) -> Tensor:
        """The (n_pois, width) vectors from the graph of the important triples."""
        ones = np.ones(len(triples))
        shape = (self.n_entities,) * 2
        mean = self._on_device(
            normalise_rows(sparse.csr_array((ones, (self.heads[triples], self.tails[triples])), shape))
        )
        entities: Tensor = self.entities
        as_head, as_tail = self._relation_factors()
        total = entities
        for _ in range(self.settings.layers):
            entities = self._finish(as_head * mean(entities * as_tail))
            total = total + entities
        return total[: self.n_pois]

    def _visit_view(self, visits: np.ndarray, triples: np.ndarray, importance: np.ndarray) -> Tensor:
        """The (n_pois, width) vectors from half of the visits, drawn by the importance of their POIs."""
        of_entity = np.zeros(self.n_entities)
        for ends in (self.heads[triples], self.tails[triples]):
            counts = np.bincount(ends, minlength=self.n_entities)
            of_entity += np.where(counts > 0, np.bincount(ends, importance, self.n_entities) / counts.clip(1), 1) / 2
        # The first Gumbel noise is the model's own. The second draws from the softmax without replacement.
        keys = of_entity[self.visits.col[visits]] + self.rng.gumbel(size=(2, len(visits))).sum(axis=0)
        spread = self._on_device(bipartite(self._visit_matrix(visits[np.argsort(-keys)[: len(visits) // 2]], 4)))
        total = nodes = torch.cat([self.users, self.entities[: self.n_pois]])
        for _ in range(self.settings.layers):
            nodes = self._finish(spread(nodes))
            total = total + nodes
        return total[len(self.users) :]

    def _contrast(self, views: tuple[Tensor, Tensor]) -> Tensor:
        """The loss L_contrast between the two views of each POI, with one shuffled negative from each view."""
        one, other = (unit_rows(head(view)) for head, view in zip(self.view_heads, views, strict=True))
        shuffle = torch.randperm(len(one), device=one.device)
        pairs = ((one, other), (one, rows_of(other, shuffle)), (other, rows_of(one, shuffle)))
        same, *mixed = ((left * right).sum(dim=1) / self.settings.temperature for left, right in pairs)
        return (torch.stack([same, same, *mixed]).logsumexp(dim=0) - same).mean()

    def _relation_factors(self) -> tuple[Tensor, Tensor]:
        """What each entity contributes to a triple's r as its head, and as its tail. A POI contributes 1."""
        inverse, forward = (rows_of(self.relations, self.relation_of + shift) for shift in (len(RELATIONS), 0))
        return F.pad(inverse, (0, 0, self.n_pois, 0), value=1), F.pad(forward, (0, 0, self.n_pois, 0), value=1)

    def _rows_of_triples(self, entities: Tensor, triples: np.ndarray) -> list[Tensor]:
        columns = ((entities, self.heads), (entities, self.tails), (self.relations, self.triple_relation))
        return [rows_of(table, to_tensor(rows[triples], table.device)) for table, rows in columns]

    def _lists(self, triples: np.ndarray) -> Lists:
        lengths = np.bincount(self.heads[triples], minlength=self.n_entities)
        return Lists(Ragged.from_lengths(lengths, self.tails[triples]), self.users.device)

    def _visit_matrix(self, chosen: np.ndarray, scale: float) -> sparse.csr_array:
        visits = self.visits
        return sparse.csr_array((visits.data[chosen] * scale, (visits.row[chosen], visits.col[chosen])), visits.shape)

    def _on_device(self, matrix: sparse.csr_array) -> SparseMatrix:
        return SparseMatrix(matrix, self.users.device)

    def _finish(self, states: Tensor) -> Tensor:
        return unit_rows(self.dropout(states))


class KgRec(PairwiseModel):
    settings: KgRecSettings
    network: _Network
    title = "KGRec"
    tasks = ("topk", "ctr", "next")
    version = 1
    cost = 40

    def build_network(self, train: Checkins, context: Context) -> nn.Module:
        return _Network(train, self.settings, context.rng)

    def loss(self, batch: Tensor) -> Tensor:
        return self.network.loss(batch)
