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

from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from bench.kit import Checkins, Context, Trial
from bench.kit.attention import attend, dots, mean_of, sum_of
from bench.kit.bpr import bpr_loss
from bench.kit.dropout import Dropout
from bench.kit.graphs import Lists, bipartite, normalise_rows
from bench.kit.knowledge import RELATIONS, poi_attributes
from bench.kit.layers import lookup, to_tensor, unit_rows, xavier_table
from bench.kit.pairwise import PairwiseModel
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


class _Triples(NamedTuple):
    """Some triples on the device, ordered by head."""

    head: Tensor
    tail: Tensor
    relation: Tensor

    def take(self, chosen: Tensor) -> _Triples:
        """The triples at these positions, which may come in any order."""
        in_order = chosen.sort().values
        return _Triples(*(column[in_order] for column in self))


class _Network(nn.Module):
    """Entities are POIs, then attributes. A triple's relation follows from its attribute and its direction.

    Each step's choices by importance have fixed sizes, so that a GPU can make them without the host waiting.
    """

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
        self._by_relation = [np.flatnonzero(self.triple_relation == each) for each in range(2 * len(RELATIONS))]
        self.visits = normalise_rows(train.visited).tocoo()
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
        everything = self._triples(np.arange(len(self.heads)))
        users, entities = self.encode(everything, np.arange(self.visits.nnz), 1)
        return torch.cat([users, entities[: self.n_pois]])

    def encode(self, triples: _Triples, visits: np.ndarray, visit_scale: float) -> tuple[Tensor, Tensor]:
        """The summed layers of the users and of the entities, on the graph of these triples and visits."""
        lists = self._lists(triples)
        visited = Lists.grouped(
            self._tensor(self.visits.row[visits]), self._tensor(self.visits.col[visits]), len(self.users)
        )
        shares = self._tensor(self.visits.data[visits] * visit_scale).to(self.users)
        as_head, as_tail = self._relation_factors()
        user_total: Tensor = self.users
        entities: Tensor = self.entities
        entity_total = entities
        for _ in range(self.settings.layers):
            parts = (*self._queries_and_keys(entities), _with_relations(entities, as_tail))
            query, key, value = (part.unflatten(1, (_HEADS, -1)) for part in parts)
            pooled = attend(query, lists, key, value).flatten(1)
            user_total = user_total + self._finish(sum_of(visited, entities, shares))
            entities = self._finish(_with_relations(pooled, as_head))
            entity_total = entity_total + entities
        return user_total, entity_total

    def loss(self, batch: Tensor) -> Tensor:
        settings = self.settings
        triples = self._triples(self._half_of_each_relation())
        visits = np.flatnonzero(self.rng.random(self.visits.nnz) < 0.5)
        importance = self._importance(triples)
        total = len(importance)
        ranked = (importance + self._tensor(self.rng.gumbel(size=total))).argsort(descending=True)
        count = min(settings.masked_triples, total // 4)
        is_hidden = np.arange(total) < count
        is_hidden[self.rng.choice(total, count, replace=False)] = True
        hidden, shown = (triples.take(ranked[self._tensor(np.flatnonzero(each))]) for each in (is_hidden, ~is_hidden))

        users, entities = self.encode(shown, visits, 2)
        vectors = torch.cat([users, entities[: self.n_pois]])
        heads, tails = lookup(entities, torch.stack([hidden.head, hidden.tail]))
        products = heads * tails * lookup(self.relations, hidden.relation)
        reconstruction = F.softplus(-products.sum(dim=1)).sum() / max(len(heads), 1)
        views = self._knowledge_view(triples.take(ranked[: total // 2])), self._visit_view(visits, triples, importance)
        return (
            bpr_loss(vectors, batch, settings.l2)
            + settings.mask_weight * reconstruction
            + settings.contrast_weight * self._contrast(views)
        )

    def _half_of_each_relation(self) -> np.ndarray:
        halves = [self.rng.choice(each, len(each) // 2, replace=False) for each in self._by_relation]
        return np.sort(np.concatenate(halves))

    @torch.no_grad()
    def _importance(self, triples: _Triples) -> Tensor:
        """The (triples,) rationale scores ρ: the head's degree times the softmax of f over its triples."""
        queries, keys = self._queries_and_keys(self.entities)
        weights = (dots(queries, self._lists(triples), keys) / _HEADS).double().exp()
        return (weights / _means(weights, triples.head, self.n_entities)[triples.head]).to(keys)

    def _knowledge_view(self, triples: _Triples) -> Tensor:
        """The (n_pois, width) vectors from the graph of the important triples."""
        lists = self._lists(triples)
        entities: Tensor = self.entities
        as_head, as_tail = self._relation_factors()
        total = entities
        for _ in range(self.settings.layers):
            entities = self._finish(_with_relations(mean_of(lists, _with_relations(entities, as_tail)), as_head))
            total = total + entities
        return total[: self.n_pois]

    def _visit_view(self, visits: np.ndarray, triples: _Triples, importance: Tensor) -> Tensor:
        """The (n_pois, width) vectors from half of the visits, drawn by the importance of their POIs."""
        as_head, as_tail = (_means(importance, ends, self.n_entities) for ends in (triples.head, triples.tail))
        of_entity = (as_head + as_tail) / 2
        user, poi, share = (self._tensor(each[visits]) for each in (self.visits.row, self.visits.col, self.visits.data))
        # The first Gumbel noise is the model's own. The second draws from the softmax without replacement.
        keys = of_entity[poi] + self._tensor(self.rng.gumbel(size=(2, len(visits))).sum(axis=0))
        drawn = keys.topk(len(visits) // 2, sorted=False).indices
        ends = torch.stack([user[drawn], poi[drawn] + len(self.users)])
        owner, order = ends.flatten().sort(stable=True)
        total = nodes = torch.cat([self.users, self.entities[: self.n_pois]])
        lists = Lists.grouped(owner, ends.flip(0).flatten()[order], len(nodes))
        weights = 4 * share[drawn].repeat(2)[order].to(nodes)
        for _ in range(self.settings.layers):
            nodes = self._finish(sum_of(lists, nodes, weights))
            total = total + nodes
        return total[len(self.users) :]

    def _contrast(self, views: tuple[Tensor, Tensor]) -> Tensor:
        """The loss L_contrast between the two views of each POI, with one shuffled negative from each view."""
        one, other = (unit_rows(head(view)) for head, view in zip(self.view_heads, views, strict=True))
        shuffle = torch.randperm(len(one), device=one.device)
        pairs = ((one, other), (one, lookup(other, shuffle)), (other, lookup(one, shuffle)))
        same, *mixed = (torch.linalg.vecdot(left, right) / self.settings.temperature for left, right in pairs)
        return (torch.stack([same, same, *mixed]).logsumexp(dim=0) - same).mean()

    def _queries_and_keys(self, entities: Tensor) -> tuple[Tensor, Tensor]:
        """The two sides of f for each entity: as a triple's head, and as its tail."""
        as_head, as_tail = self._relation_factors()
        projected = entities @ (self.projection * (self.settings.width / _HEADS) ** -0.25)
        return _with_relations(projected, as_head), _with_relations(projected, as_tail)

    def _relation_factors(self) -> tuple[Tensor, Tensor]:
        """What each attribute contributes to a triple's r as its head, and as its tail. A POI contributes 1."""
        return lookup(self.relations, self.relation_of + len(RELATIONS)), lookup(self.relations, self.relation_of)

    def _triples(self, chosen: np.ndarray) -> _Triples:
        return _Triples(*(self._tensor(each[chosen]) for each in (self.heads, self.tails, self.triple_relation)))

    def _lists(self, triples: _Triples) -> Lists:
        return Lists.grouped(triples.head, triples.tail, self.n_entities)

    def _tensor(self, values: np.ndarray) -> Tensor:
        return to_tensor(values, self.users.device)

    def _finish(self, states: Tensor) -> Tensor:
        return unit_rows(self.dropout(states))


def _with_relations(entities: Tensor, factors: Tensor) -> Tensor:
    """The entities, with each attribute multiplied by its factor."""
    pois, attributes = entities.split([len(entities) - len(factors), len(factors)])
    return torch.cat([pois, attributes * factors])


def _means(values: Tensor, group: Tensor, n_groups: int) -> Tensor:
    """Each group's mean, or 1 for an empty one."""
    return values.new_ones(n_groups).scatter_reduce(0, group, values, "mean", include_self=False)


class KgRec(PairwiseModel):
    settings: KgRecSettings
    network: _Network
    title = "KGRec"
    tasks = ("topk", "ctr", "next")
    version = 2
    cost = 85

    def build_network(self, train: Checkins, context: Context) -> nn.Module:
        return _Network(train, self.settings, context.rng)

    def loss(self, batch: Tensor) -> Tensor:
        return self.network.loss(batch)
