"""The fast HGL against a transcription that builds each query's graph from its visible rows alone."""

import sys

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from sklearn.cluster import DBSCAN

from bench.kit import ModelError, text
from bench.kit.geo import distance_km
from bench.protocol.problem import make_problem
from bench.protocol.registry import choose_protocol
from poimark_models.hgl.features import category_vectors
from poimark_models.hgl.regions import find_regions
from poimark_models.hgl.settings import HglSettings
from support import DAY, assert_same_function, built, checkins_of, context_for, fitted

SMALL = {
    "width": 6,
    "own_regions": 3,
    "similar_regions": 4,
    "min_jaccard": 0.3,
    "cluster_children": 3,
    "cluster_neighbours": 2,
    "min_cosine": 0,
    "eps": 0.25,
    "min_samples": 8,
}


def regions_up_to(log, last, s):
    """The open regions by user, and the closed ones in the order in which they closed."""
    open_by_user, closed = {}, []
    for row in range(last + 1):
        for user, region in sorted(open_by_user.items(), key=lambda item: item[1][-1]):
            end = region[-1]
            moved = (
                user == log.user[row]
                and distance_km(log.lat[row], log.lon[row], log.lat[end], log.lon[end]) > s.region_km
            )
            if moved or log.time[row] - log.time[end] > s.region_minutes * 60:
                closed.append(open_by_user.pop(user))
        open_by_user.setdefault(log.user[row], []).append(row)
    return open_by_user, closed


class Plain:
    def __init__(self, model, train):
        self.model, self.net, self.s = model, model.network, model.settings
        still_open, closed = regions_up_to(train, len(train) - 1, self.s)
        regions = closed + sorted(still_open.values(), key=lambda region: region[-1])
        raw = np.array([self.describe(train, region) for region in regions])
        self.standardise = lambda point: (point - raw.mean(0)) / raw.std(0) * [1, 1, self.s.time_weight]
        density = DBSCAN(self.s.eps, min_samples=self.s.min_samples).fit(self.standardise(raw))
        self.cores, self.labels = density.components_, density.labels_[density.core_sample_indices_]

        vectors = category_vectors(train.catalogue, "", None).toarray()
        self.categories = torch.tensor(vectors[:-1], dtype=torch.get_default_dtype())
        of_regions = pd.DataFrame([vectors[train.category[region]].mean(0) for region in regions])
        means = of_regions.groupby(np.array([self.cluster(train, region) for region in regions])).mean().to_numpy()
        unit = F.normalize(torch.tensor(means - means.mean(0)))
        self.cosine = unit @ unit.T

    def describe(self, log, region):
        return np.array([log.lat[region].mean(), log.lon[region].mean(), log.local_time[region[0]] % DAY])

    def cluster(self, log, region):
        return self.labels[np.linalg.norm(self.cores - self.standardise(self.describe(log, region)), axis=1).argmin()]

    def attend(self, layer, query, items):
        heads = [
            ((items @ key.T) @ (matrix @ query) / self.s.width**0.5).softmax(0) @ (items @ value.T)
            for matrix, key, value in zip(layer.query, layer.key, layer.value.expand_as(layer.key), strict=True)
        ]
        mean = sum(heads) / len(heads)
        return mean.relu() if self.s.relu_after_attention else mean

    def logits(self, log, last):
        net, s, encoder = self.net, self.s, self.net.checkins
        tables = [F.pad(table, (0, 0, 0, 1)) for table in (*encoder.tables, self.categories @ encoder.text)]
        columns = self.model._features.of(log).T
        h0 = encoder.project(torch.cat([table[column] for table, column in zip(tables, columns, strict=True)], dim=1))
        still_open, closed = regions_up_to(log, last, s)
        own, parts = still_open[log.user[last]], [h0[last]]

        def h1(region):  # Eq. 2
            return self.attend(net.upward[0], h0[region].mean(0), h0[region])

        def jaccard(region):
            one, other = (set(log.poi[each]) - {log.n_pois} for each in (own, region))
            return len(one & other) / max(len(one | other), 1)

        if s.hierarchy:
            earlier = [region for region in closed if log.user[region[0]] == log.user[last]][-s.own_regions :]
            others = [
                region
                for region in closed
                if log.user[region[0]] != log.user[last] and jaccard(region) >= s.min_jaccard
            ]
            around = [own, *earlier, *sorted(others, key=jaccard)[-s.similar_regions :]]
            parts.append(self.attend(net.within[0], h1(own), torch.stack(list(map(h1, around)))))  # Eq. 4
        if s.hierarchy and s.global_level:
            home, h2, labels = self.cluster(log, own), [], [self.cluster(log, region) for region in closed]
            alike = [
                each
                for each in self.cosine[home].argsort(descending=True)[1:]
                if self.cosine[home, each] > s.min_cosine
            ]
            for cluster in [home, *alike[: s.cluster_neighbours]]:
                children = [region for region, label in zip(closed, labels, strict=True) if label == cluster]
                if children := children[-s.cluster_children :] + ([own] if cluster == home else []):
                    vectors = torch.stack(list(map(h1, children)))
                    h2.append(self.attend(net.upward[1], vectors.mean(0), vectors))  # Eq. 3
            parts.append(self.attend(net.within[1], h2[0], torch.stack(h2)))  # Eq. 4
        parts = [norm(part) for norm, part in zip(net.norms, parts, strict=True)]
        z = net.downward(torch.cat(parts)) + (sum(parts[:2]) if s.shortcuts else 0)  # Eq. 5
        return encoder.tables[1] @ z  # Eq. 6


@pytest.mark.parametrize(
    "settings",
    [{}, {"relu_after_attention": True, "shortcuts": False}, {"global_level": False}, {"hierarchy": False}],
    ids=["default", "literal", "no-global-level", "no-hierarchy"],
)
def test_values_and_gradients(town, float64, settings):
    train = town["next"].train
    model = built("hgl", train, **SMALL, **settings)
    plain, queries = Plain(model, train), town["next"].test.sample(5).queries
    assert plain.labels.max() > 3
    expected = torch.stack([plain.logits(queries.log, last) for last in queries.last])
    assert_same_function(model.score(queries), expected, model.network.parameters())

    batch = np.array([0, 3, 40, 41, 42, 300, 900])
    logits = torch.stack([plain.logits(train, last) for last in model.queries.last[batch]])
    loss = F.cross_entropy(logits, torch.tensor(model.targets[batch]), label_smoothing=model.settings.label_smoothing)
    assert_same_function(model.loss(batch), loss, model.network.parameters())


def test_regions_by_hand():
    rows = {
        "poi": list("vwxyz"),
        "time": [0, 54_000, 54_000 + 54_001, 108_002, 108_003],
        "lat": [1, 1.026, 1.026, 1.06, 1.06],
    }
    log, _ = checkins_of(pd.DataFrame(rows).assign(user="a", lon=1))
    regions = find_regions(log, HglSettings())
    assert regions.first.tolist() == [0, 0, 2, 3, 3]
    assert regions.members(np.array([3])).values.tolist() == [3]


def test_half_of_nycs_checkins_start_a_region_as_in_the_paper(nyc):
    log = make_problem(nyc, choose_protocol("published"), "next").split.log
    assert len(find_regions(log, HglSettings()).whole) / len(log) == pytest.approx(0.4998, rel=0.05)


def test_text_vectors_are_cached_and_the_row_says_when_they_are_not_used(town, tiny_language_model, monkeypatch):
    def scores():
        model = fitted("hgl", town["next"], text_encoder=tiny_language_model, epochs=1).model
        assert "BERT" not in model.note()
        return model.score(town["next"].test.queries)

    first = scores()
    monkeypatch.setattr(text, "_encode", None)
    assert torch.equal(scores(), first)
    assert "learned category vectors instead of BERT" in built("hgl", town["next"].train).note()


def test_without_the_text_extra_the_message_says_how_to_get_it(town, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(ModelError, match=r"pip install '.\[text\]'"):
        built("hgl", town["next"].train, context_for(cache_dir=tmp_path), text_encoder="any")


@pytest.mark.full
def test_bert_puts_like_categories_together(tmp_path):
    vectors = text.text_vectors(
        ["Sushi Restaurant", "Ramen Restaurant", "Subway"], HglSettings.paper["text_encoder"], tmp_path
    )
    assert vectors.shape == (3, 768)
    assert np.linalg.norm(vectors[0] - vectors[1]) < np.linalg.norm(vectors[0] - vectors[2])
