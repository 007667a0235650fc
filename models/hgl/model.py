"""Attention up, across and down a hierarchy of check-ins, stay regions and density clusters.

Paper: "Hierarchical Graph Learning with Cross-Layer Information Propagation for Next Point of Interest
Recommendation". Equation numbers are the paper's. With R the query's region and G its cluster:

    h¹_R = Att(mean of R's h⁰, R's h⁰)          h̃¹_R = Att(h¹_R, h¹ of R and its neighbours)      Eq. 2, 4
    h²_G = Att(mean of G's h¹, G's h¹)          h̃²_G = Att(h²_G, h² of G and its neighbours)      Eq. 3, 4
    z = MLP([h⁰; h̃¹_R; h̃²_G])                   s = E z, trained with cross-entropy               Eq. 5, 6

The paper has no public code, and a literal reading puts the target in its own input. Both presets read it so:

- The query is the last check-in. Its region ends there, and it sees only regions that have closed by then.
- A region pools at most its latest 100 check-ins, which bounds the memory that one user can take.
- A region's neighbours are its user's latest ones, and other users' with the highest Jaccard similarity.
- Clusters are DBSCAN's, on the standardised position and time of day of training regions. A cluster pools
  its latest closed regions. The paper's cluster statistics cannot be reproduced from its description.
- Eq. 5 takes the outputs of Eq. 4, which otherwise would have no effect. Eq. 4 includes the node itself.
- Squares of 2 km and 250 m stand in for geocoded districts and streets. Users and POIs have id embeddings,
  and E is the POI table. Embeddings start small, and value matrices as the identity.

Departures from the paper, in the `default` preset, all chosen on validation data:

- Category vectors are learned, where the paper uses BERT.
- There is no ReLU after attention. Eq. 5's inputs are layer-normalised, and h⁰ and h̃¹ are added to z.
- It trains for fewer epochs, with AdamW at a higher, falling rate, more dropout and label smoothing.
- The softmax of Eq. 6 is estimated from a sample of the POIs while it trains.
"""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from torch import Tensor, nn

from bench.kit import Checkins, Context, Queries
from bench.kit.exhibits import Exhibit
from bench.kit.model import join_notes
from bench.kit.next_poi import SoftmaxModel, or_popularity

from .clusters import Clusters
from .exhibits import case_study, hierarchy_facts
from .features import Features, category_vectors
from .hierarchy import Hierarchy
from .network import Network
from .regions import find_regions
from .settings import HglSettings


class Hgl(SoftmaxModel):
    settings: HglSettings
    network: Network
    title = "HGL"
    tasks = ("next",)
    version = 2
    cost = 140
    needs_coordinates = True
    ablations: ClassVar = {"no global level": {"global_level": False}, "no hierarchy": {"hierarchy": False}}

    def build_network(self, train: Checkins, context: Context) -> nn.Module:
        settings = self.settings
        self._features = Features(train)
        vectors = category_vectors(train.catalogue, settings.text_encoder, context.cache_dir)
        self._clusters = Clusters(find_regions(train, settings), vectors, settings) if settings.levels == 3 else None
        self._prepared: dict[Checkins, tuple[Hierarchy, np.ndarray]] = {}
        if settings.hierarchy:
            self._prepare(train)[0].neighbourhoods.search_all()
        return Network(self._features.sizes, vectors, settings)

    def batches(self, epoch: int) -> Sequence[np.ndarray]:
        return self.make_batches(np.arange(len(self.targets)), self.settings.block_size)

    def loss(self, batch: np.ndarray) -> Tensor:
        return self.catalogue_loss(self._states(self.queries[batch]), self.network.pois, batch)

    def score(self, queries: Queries) -> Tensor:
        logits = self._states(queries) @ self.network.pois.T  # Eq. 6
        return or_popularity(logits, queries.last < 0, self.queries.log)

    def exhibits(self, train: Checkins, query: Queries) -> Sequence[Exhibit]:
        if not self.settings.hierarchy:
            return ()
        case = case_study(self.network, *self._prepare(query.log), np.maximum(query.last, 0))
        return hierarchy_facts(self._prepare(train)[0]), case

    def note(self) -> str:
        settings = self.settings
        return join_notes(
            {
                "our reading of the paper": True,
                "learned category vectors instead of BERT": not settings.text_encoder,
                "shortcut connections": settings.shortcuts,
                "no ReLU after attention": not settings.relu_after_attention,
                "sampled softmax": settings.sampled_pois,
            }
        )

    def _prepare(self, log: Checkins) -> tuple[Hierarchy, np.ndarray]:
        if log not in self._prepared:
            hierarchy = Hierarchy(find_regions(log, self.settings), self._clusters, self.settings)
            self._prepared[log] = hierarchy, self._features.of(log)
        return self._prepared[log]

    def _states(self, queries: Queries) -> Tensor:
        hierarchy, features = self._prepare(queries.log)
        subgraph = hierarchy.subgraph(np.maximum(queries.last, 0))
        return self.network(subgraph, features[subgraph.rows])
