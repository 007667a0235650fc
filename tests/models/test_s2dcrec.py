"""The fast S²DCRec against a dense transcription of the paper's equations."""

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from scipy.sparse.csgraph import shortest_path

from bench.kit.knowledge import RELATIONS
from poimark_models.s2dcrec.knowledge import build_knowledge_graph
from poimark_models.s2dcrec.settings import S2dcrecSettings
from poimark_models.s2dcrec.walk import walk_samples
from support import DAY, HOUR, assert_returns_to_its_best_epoch, assert_same_function, built, checkins_of

SMALL = {"width": 8, "projection_width": 6, "heads": 2, "neighbours": 4}
SWITCHES = ["spatio_temporal_channel", "semantic_channel", "contrast", "lightgcn", "lrc_gnn", "graph_trans"]


class Plain:
    def __init__(self, network, graph):
        self.net, self.graph, self.s = network, graph, network.settings
        self.visited = torch.tensor(graph.visited.toarray()).double()
        self.users, self.pois = network.nodes.split(list(self.visited.shape))
        n = len(self.pois)
        # N(x) as (relation, entity) pairs. Entities are POIs, then attributes.
        self.around = [[] for _ in range(n + len(graph.relation))]
        for poi, attribute in zip(*graph.attributes.nonzero(), strict=True):
            self.around[poi].append((graph.relation[attribute], n + attribute))
            self.around[n + attribute].append((graph.relation[attribute] + len(RELATIONS), poi))
        self.entities = torch.cat([self.pois, network.attributes])

    def cosines(self):  # Eq. 2–4
        h = self.entities
        for _ in range(2):
            h = torch.stack(
                [torch.stack([self.net.relations[r] * h[y] for r, y in pairs]).mean(0) for pairs in self.around]
            )
        unit = F.normalize(h[: len(self.pois)], dim=1).detach()
        return unit @ unit.T

    def lightgcn(self):  # Eq. 6, 7, 14
        weights = self.visited / (self.visited.sum(1, keepdim=True) * self.visited.sum(0)).sqrt().clamp(min=1e-9)
        layers = [(self.users, self.pois)]
        for _ in range(self.s.layers):
            layers.append((weights @ layers[-1][1], weights.T @ layers[-1][0]))
        return sum(users for users, _ in layers), sum(pois for _, pois in layers)

    def graph_trans(self):  # Eq. 5, 8–11, 15
        module, size = self.net.graph_trans, self.s.width // self.s.heads
        kept = torch.zeros(len(self.pois), len(self.pois)).scatter(1, module.neighbours, 1) * self.cosines().clamp(
            min=0
        )
        normalised = kept / (kept.sum(1, keepdim=True) * kept.sum(1)).sqrt()
        hops = torch.tensor(shortest_path(self.graph.transitions.toarray(), unweighted=True)).clamp(max=3)
        layers = [self.pois]
        for layer in module.layers:
            (w_q, w_k, w_v, w_m), h, t = layer.matrices, layers[-1], []
            for i, samples in enumerate(module.sampled):
                x = h[samples] + module.position_code(hops[i, samples, None])
                heads = [
                    ((x @ w_k[:, at : at + size]) @ (h[i] @ w_q[:, at : at + size]) / size**0.5).softmax(0)
                    @ (x @ w_v[:, at : at + size])
                    for at in range(0, self.s.width, size)
                ]
                t.append(torch.cat(heads) @ w_m)
            layers.append(normalised @ (h + self.s.attention_scale * torch.stack(t)))
        return sum(layers)

    def lrc_gnn(self):  # Eq. 12, 13, 19
        module, relations, n = self.net.lrc_gnn, self.net.relations, len(self.pois)
        friends = torch.tensor(self.graph.friends.toarray()).double()
        finish = (lambda h: F.normalize(h, dim=1)) if self.s.normalise_layers else (lambda h: h)
        layers = [(self.users, self.entities)]
        for _ in range(self.s.semantic_layers):
            (users, h), rows = layers[-1], []
            for x, pairs in enumerate(self.around):
                logits = torch.stack(
                    [(module.query @ h[x]) @ (module.key @ torch.cat([h[y], relations[r]])) for r, y in pairs]
                )
                rows.append(logits.softmax(0) @ torch.stack([relations[r] * h[y] for r, y in pairs]) / len(pairs))
            users = F.normalize(self.visited, p=1) @ h[:n] + F.normalize(friends, p=1) @ (relations[-1] * users)
            layers.append((finish(users), finish(torch.stack(rows))))
        return sum(users for users, _ in layers), sum(h[:n] for _, h in layers)

    def contrast(self, head, a, b):  # Eq. 16–18
        a, b = head(a), head(b)
        within, across = ((F.cosine_similarity(a[:, None], each, dim=2) / self.s.temperature).exp() for each in (a, b))
        return -(across.diag() / (within.sum(1) - within.diag() + across.sum(1))).log().mean()

    def scores_and_loss(self, user, positive, negative, user_pool, poi_pool):
        s, net = self.s, self.net
        user_c, poi_c = self.lightgcn() if s.lightgcn else (self.users, self.pois)
        poi_s = self.graph_trans() if s.graph_trans else self.pois
        user_g, poi_g = self.lrc_gnn() if s.lrc_gnn else (self.users, self.pois)
        alpha, beta = net.fusion.sigmoid()
        if not (s.spatio_temporal_channel and s.semantic_channel):
            alpha = beta = float(s.semantic_channel)
        scores = (alpha * user_g + (1 - alpha) * user_c) @ (beta * poi_g + (1 - beta) * (poi_c + poi_s)).T  # Eq. 25–26
        bpr = -(scores[user, positive] - scores[user, negative]).sigmoid().log()  # Eq. 27
        bpr = bpr.sum() if s.sum_bpr else bpr.mean()
        micro = self.contrast(net.micro.head, poi_s[poi_pool], poi_c[poi_pool])
        macro = sum(
            (self.contrast(net.macro.head, a, b) + self.contrast(net.macro.head, b, a)) / 2
            for a, b in [(poi_g[poi_pool], (poi_c + poi_s)[poi_pool]), (user_g[user_pool], user_c[user_pool])]
        )
        micro = micro * (s.contrast and s.spatio_temporal_channel)
        macro = macro * (s.contrast and s.spatio_temporal_channel and s.semantic_channel)
        if s.objective == "gamma":
            return scores, 0.4 * bpr + 0.3 * micro + 0.3 * macro  # Eq. 28
        return scores, bpr + s.beta * (s.alpha * micro + (1 - s.alpha) * macro)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"objective": "gamma", "attention_scale": 1, "normalise_layers": False, "sum_bpr": True, "walk_steps": 5},
        {"layers": 3, "semantic_layers": 1, "friends": False},
        *({switch: False} for switch in SWITCHES),
    ],
    ids=lambda settings: "-".join(settings) or "default",
)
def test_values_and_gradients(town, float64, settings):
    train = town["topk"].train
    model = built("s2dcrec", train, **SMALL, **settings)
    network, batch = model.network, model.batches(0)[0]
    pools = torch.randperm(train.n_users)[:9], torch.randperm(train.n_pois)[:11]
    plain = Plain(network, build_knowledge_graph(train, model.settings))
    scores, loss = plain.scores_and_loss(batch[0], *(batch[1:] - train.n_users), *pools)
    users, pois = network().split([train.n_users, train.n_pois])
    assert_same_function(users @ pois.T, scores, network.parameters())
    assert_same_function(network.loss(batch, *pools), loss, network.parameters())

    cosines, neighbours = plain.cosines(), network.graph_trans.neighbours
    assert neighbours[:, 0].tolist() == list(range(train.n_pois))
    torch.testing.assert_close(cosines.gather(1, neighbours), cosines.topk(4).values)


@pytest.mark.parametrize("on_all", [False, True])
def test_l2_covers_what_the_setting_says(town, on_all):
    model = built("s2dcrec", town["topk"].train, l2=0.25, l2_on_all=on_all)
    decay = {each: group["weight_decay"] for group in model.make_optimizer().param_groups for each in group["params"]}
    network = model.network
    assert [decay[each] for each in (network.nodes, network.lrc_gnn.query, network.fusion)] == [0.5, 0.5 * on_all, 0]


def test_knowledge_graph_by_hand():
    rows = pd.DataFrame(
        [
            ("a", "x", 9 * HOUR, 40.001, "Bar | Pub"),
            ("a", "y", 10 * HOUR, 40.011, "bar"),
            ("b", "x", DAY + 9 * HOUR, 40.001, "Bar | Pub"),
            ("b", "x", DAY + 20 * HOUR, 40.001, "Bar | Pub"),
            ("c", "z", DAY + 21 * HOUR, np.nan, None),
        ],
        columns=["user", "poi", "time", "lat", "category"],
    ).assign(lon=0.001)
    train, number = checkins_of(rows)
    graph = build_knowledge_graph(train, S2dcrecSettings())
    x, y, z = (set(graph.attributes[[number[poi]]].indices) for poi in "xyz")

    def relations(attributes):
        return sorted(RELATIONS[graph.relation[each]] for each in attributes)

    assert relations(x) == ["category", "category", "cell", "peak_hour", "peak_weekday", "region"]
    assert relations(x & y) == ["category", "region"]
    assert (relations(z), relations(x & z)) == (["peak_hour", "peak_weekday"], ["peak_weekday"])
    assert graph.transitions.nnz == 2

    whole_days, _ = checkins_of(rows.assign(time=np.arange(5) * DAY))
    assert RELATIONS.index("peak_hour") not in build_knowledge_graph(whole_days, S2dcrecSettings()).relation


def test_the_walk_finds_a_neighbours_neighbour():
    vectors, neighbours = torch.tensor([[0.1], [30.0], [90.0]]), torch.tensor([[0, 1], [1, 2], [2, 1]])
    torch.manual_seed(0)
    assert walk_samples(vectors, neighbours, steps=5).tolist() == [[0, 2], [1, 2], [2, 1]]


def test_the_kept_epoch_is_scored_on_its_own_neighbour_graph(town):
    assert_returns_to_its_best_epoch("s2dcrec", town["topk"], rebuild_every=1, batch_size=128)
