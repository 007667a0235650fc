"""Attention up, across and down a hierarchy of check-ins, stay regions and density clusters.

Paper: "Hierarchical Graph Learning with Cross-Layer Information Propagation for Next Point of Interest
Recommendation". Equation numbers are the paper's. With R the query's region and G its cluster:

    h¹_R = Att(mean of R's h⁰, R's h⁰)          h̃¹_R = Att(h¹_R, h¹ of R and its neighbours)      Eq. 2, 4
    h²_G = Att(mean of G's h¹, G's h¹)          h̃²_G = Att(h²_G, h² of G and its neighbours)      Eq. 3, 4
    z = MLP([h⁰; h̃¹_R; h̃²_G])                   s = E z, trained with cross-entropy               Eq. 5, 6

The paper has no public code, and a literal reading puts the target in its own input. Both presets read it so:

- The query is the last check-in. Its region ends there, and it sees only regions that have closed by then.
- A region's neighbours are its user's latest ones, and other users' with the highest Jaccard similarity.
- Clusters are DBSCAN's, on the standardised position and time of day of training regions. A cluster pools
  its latest closed regions. The paper's cluster statistics cannot be reproduced from its description.
- Eq. 5 takes the outputs of Eq. 4, which otherwise would have no effect. Eq. 4 includes the node itself.
- Squares of 2 km and 250 m stand in for geocoded districts and streets. Users and POIs have id embeddings,
  and E is the POI table.

Departures from the paper, in the `default` preset, all chosen on validation data:

- Category vectors are learned, where the paper uses BERT.
- There is no ReLU after attention. Eq. 5's inputs are layer-normalised, and h⁰ and h̃¹ are added to z.
- It trains for fewer epochs, with AdamW at a higher, falling rate, more dropout and label smoothing.
"""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bench.kit import Checkins, Context, Queries
from bench.kit.queries import training_queries
from bench.kit.training import NeuralModel

from .clusters import Clusters
from .features import Features, category_vectors
from .hierarchy import Hierarchy
from .network import Network
from .regions import Regions
from .settings import HglSettings


class Hgl(NeuralModel):
    settings: HglSettings
    network: Network
    tasks = ("next",)
    cost = 100
    published: ClassVar = {
        "nyc": {"acc@5": 0.5468, "acc@10": 0.6267, "mrr": 0.3915},
        "tky": {"acc@5": 0.5341, "acc@10": 0.6061, "mrr": 0.4093},
    }

    def cannot_run(self, train: Checkins) -> str:
        return "it needs coordinates" if np.isnan(train.lat).all() else ""

    def build(self, train: Checkins, context: Context) -> nn.Module:
        settings = self.settings
        self._train, self._rng = train, context.rng
        self._queries, self._targets = training_queries(train)
        self._features = Features(train)
        vectors = category_vectors(train.catalogue, settings.text_encoder, context.cache_dir)
        self._clusters = Clusters(Regions(train, settings), vectors, settings) if settings.levels == 3 else None
        self._prepared: dict[Checkins, tuple[Hierarchy, np.ndarray]] = {}
        self._prepare(train)[0].find_all_neighbours()
        return Network(self._features.sizes, vectors, settings)

    def make_optimizer(self) -> torch.optim.Optimizer:
        settings = self.settings
        return torch.optim.AdamW(
            self.network.parameters(), settings.learning_rate, weight_decay=settings.weight_decay, fused=True
        )

    def batches(self, epoch: int) -> Sequence[np.ndarray]:
        count, block, size = len(self._targets), self.settings.block_size, self.settings.batch_size
        blocks = (np.arange(count) + self._rng.integers(block)) // block
        order = np.argsort(self._rng.permutation(count // block + 2)[blocks], kind="stable")
        return [order[start : start + size] for start in range(0, count, size)]

    def loss(self, batch: np.ndarray) -> Tensor:
        logits = self._logits(self._train, self._queries.last[batch])
        targets = torch.tensor(self._targets[batch], device=logits.device)
        return F.cross_entropy(logits, targets, label_smoothing=self.settings.label_smoothing)

    def score(self, queries: Queries) -> Tensor:
        logits = self._logits(queries.log, np.maximum(queries.last, 0))
        # In `topk`, a user may have no check-in to start from.
        logits[queries.last < 0] = torch.tensor(np.log(self._train.popularity)).to(logits)
        return logits

    def note(self) -> str:
        settings = self.settings
        departures = {
            "learned category vectors instead of BERT": not settings.text_encoder,
            "shortcut connections": settings.shortcuts,
            "no ReLU after attention": not settings.relu_after_attention,
        }
        return "; ".join(["our reading of the paper", *(text for text, applies in departures.items() if applies)])

    def _prepare(self, log: Checkins) -> tuple[Hierarchy, np.ndarray]:
        if log not in self._prepared:
            hierarchy = Hierarchy(Regions(log, self.settings), self._clusters, self.settings)
            self._prepared[log] = hierarchy, self._features.of(log)
        return self._prepared[log]

    def _logits(self, log: Checkins, last: np.ndarray) -> Tensor:
        hierarchy, features = self._prepare(log)
        subgraph = hierarchy.subgraph(last)
        return self.network(subgraph, features[subgraph.rows])
