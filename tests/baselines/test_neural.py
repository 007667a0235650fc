"""Each fast form against the plain equations."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from bench.kit import Queries
from bench.kit.geo import distance_km
from bench.kit.sequences import SequenceModel
from bench.registry import registered_models
from poimark_baselines.geosan import quadkey_grams
from poimark_baselines.getnext import flow_map
from support import (
    DAY,
    HOUR,
    assert_returns_to_its_best_epoch,
    assert_same_function,
    built,
    checkins_of,
    context_for,
    fitted,
)

pytestmark = pytest.mark.usefixtures("float64")
SEQUENCE_MODELS = [name for name, spec in registered_models().items() if issubclass(spec.load(), SequenceModel)]


@pytest.fixture
def train(town):
    return town["next"].train


@pytest.fixture
def queries(town):
    return town["next"].test.sample(4).queries


def embed(table, rows):
    return F.pad(table.weight, (0, 0, 0, 1))[np.minimum(rows, len(table.weight))]


def km_between(log, rows, lat, lon):
    return torch.tensor(distance_km(log.lat[rows, None], log.lon[rows, None], lat, lon))


def each_history(queries, limit=None):
    history = queries.history(limit)
    return zip(queries.user, np.split(history.values, history.offsets[1:-1]), strict=True)


@pytest.mark.parametrize("layers", [0, 1, 3])
def test_lightgcn(train, layers):
    model = built("lightgcn", train, width=5, layers=layers, l2=0.3)
    table, visited, batch = model.network.table, torch.tensor(train.visited.toarray()).double(), model.batches(0)[0]
    adjacency = torch.zeros(len(table), len(table))
    adjacency[: train.n_users, train.n_users :] = visited
    adjacency = adjacency + adjacency.T
    adjacency = adjacency / torch.outer(adjacency.sum(0), adjacency.sum(0)).sqrt()
    z = torch.stack([adjacency.matrix_power(depth) @ table for depth in range(layers + 1)]).mean(0)
    user, positive, negative = z[batch]
    bpr = -F.logsigmoid((user * positive).sum(1) - (user * negative).sum(1)).mean()
    assert_same_function(model.network(), z, [table])
    assert_same_function(model.loss(batch), bpr + 0.3 / 2 * table[batch].square().sum((0, 2)).mean(), [table])


def test_lightgcn_without_layers_is_bprmf(town):
    settings = {"width": 8, "l2": 0.01, "learning_rate": 0.01, "epochs": 3}
    one, other = fitted("lightgcn", town["topk"], layers=0, **settings), fitted("bprmf", town["topk"], **settings)
    torch.testing.assert_close(one.model.network(), other.model.network())


def test_ncf_ranks_as_it_trains(train):
    model, pois = built("ncf", train, width=8, product_width=3), torch.arange(train.n_pois)
    with torch.no_grad():
        model.prepare_scoring()
        ranked = model.score(Queries.after(train, np.array([2])))
        np.testing.assert_allclose(ranked[0], model.network(torch.full_like(pois, 2), pois), atol=1e-6)
    labels = torch.cat(model.batches(0), dim=1)[2]
    assert (labels.sum(), len(labels)) == (train.visited.nnz, 5 * train.visited.nnz)


def test_prme_switches_on_the_gap_only_when_told_it(train, town):
    model, log = built("prme", train, width=4, alpha=0.2, geographic=True), town["next"].test.queries.log
    rows = np.flatnonzero((log.previous >= 0) & (log.poi[log.previous] < log.n_pois) & (log.user < log.n_users))[-30:]
    net, last, places = model.network, log.previous[rows], train.catalogue
    preference = torch.cdist(embed(net.users, log.user[rows]), net.preference.weight) ** 2
    sequence = torch.cdist(embed(net.sequence, log.poi[last]), net.sequence.weight) ** 2
    mixed = (1 + km_between(log, last, places.lat, places.lon)) ** 0.25 * (0.2 * preference + 0.8 * sequence)
    late = torch.tensor(log.time[rows] - log.time[last] > 6 * HOUR)[:, None]
    assert 0 < late.sum() < len(late)
    torch.testing.assert_close(model.score(Queries.before(log, rows, False)), -mixed)
    torch.testing.assert_close(model.score(Queries.before(log, rows, True)), -torch.where(late, preference, mixed))


@pytest.mark.parametrize("name", SEQUENCE_MODELS)
def test_a_training_position_sees_nothing_after_it(name, train):
    """The audit checks scoring. This checks training, where one pass holds the targets of earlier positions."""
    model = built(name, train, window=8)
    batch = max(model.batches(0), key=len)
    window_loss, sample = model.window_loss, np.flatnonzero(np.diff(model._first[batch]) == 0)[0]

    def first_sample_only(batch, samples):
        torch.manual_seed(0)
        return window_loss(
            type(batch)(batch.windows, batch.positions[sample : sample + 1]), samples[sample : sample + 1]
        )

    model.window_loss = first_sample_only
    torch.testing.assert_close(model.loss(batch), model.loss(batch[: sample + 1]))


def test_flashback(train, queries):
    model, log, expected = built("flashback", train, width=4, window=6), queries.log, []
    net = model.network
    for user, rows in each_history(queries, 6):
        days = (log.time[rows[-1]] - log.time[rows]) / DAY
        degrees = np.hypot(log.lat[rows[-1]] - log.lat[rows], log.lon[rows[-1]] - log.lon[rows])
        weights = torch.tensor((1 + np.cos(2 * np.pi * days)) / 2 * np.exp(-0.1 * days - 100 * degrees) + 1e-10)
        states = net.rnn(embed(net.pois, log.poi[rows]))[0]
        expected.append(net.output(torch.cat([weights @ states / weights.sum(), embed(net.users, user)])))
    assert_same_function(model.score(queries), torch.stack(expected), net.parameters())


def test_plspl(train, queries):
    model, log, expected = built("plspl", train, width=4, poi_width=5, window=3), queries.log, []
    net = model.network
    for user, rows in each_history(queries):
        tables = (net.pois, log.poi), (net.categories, log.category), (net.hours, log.hour), (net.days, log.weekday)
        fields, e_u = [embed(table, column[rows]) for table, column in tables], embed(net.users, user)
        items = torch.cat(fields, dim=1)
        branches = [
            lstm(torch.cat([field, e_u.expand(len(rows), -1), fields[2]], dim=1)[-3:])[0][-1]
            for lstm, field in zip(net.lstms, fields, strict=False)
        ] + [(net.describe(items) @ e_u).softmax(0) @ items]
        *weights, biases = net.output.weight.split([*map(len, branches), 3], dim=1)
        poi, category, long = (w @ h + b for w, h, b in zip(weights, branches, biases.T, strict=True))
        beta, gamma = 0.25 + embed(net.shares, user)
        expected.append(beta * poi + gamma * category + (1 - beta - gamma) * long)
    assert_same_function(model.score(queries), torch.stack(expected), net.parameters())


def test_stan(train, town):
    log = town["next"].test.queries.log
    rows = np.flatnonzero(log.previous >= 0)[[0, 40, -9, -1]]
    queries, model = (
        Queries.before(log, rows, True),
        built("stan", train, context_for(target_time=True), width=4, window=5),
    )
    net, expected = model.network, []

    def interval(km, seconds):
        far, late = (km / net.max_km)[..., None], torch.tensor(seconds / DAY / net.max_days)[..., None]
        return (
            net.intervals[0] * (1 - far)
            + net.intervals[1] * far
            + net.intervals[2] * (1 - late)
            + net.intervals[3] * late
        ).sum(-1)

    for target_time, (user, seen) in zip(queries.target_time, each_history(queries, 5), strict=True):
        x = (
            embed(net.users, user)
            + embed(net.pois, log.poi[seen])
            + embed(net.hours, log.weekday[seen] * 24 + log.hour[seen])
        )
        query, key, value = net.query_key_value(x).chunk(3, dim=1)
        within = interval(
            km_between(log, seen, log.lat[seen], log.lon[seen]), abs(log.time[seen, None] - log.time[seen])
        )
        states = (query @ key.T + within).softmax(1) @ value
        outward = interval(
            km_between(log, seen, train.catalogue.lat, train.catalogue.lon), target_time - log.time[seen, None]
        )
        expected.append(net.slots[: len(seen)].flip(0) @ (states @ net.pois.weight.T * outward))
    assert_same_function(model.score(queries), torch.stack(expected), net.parameters())


def test_getnext_flow_map_counts_steps_inside_trajectories():
    log, number = checkins_of([("a", poi, time) for poi, time in zip("xyxyx", [0, 1, 2, 3, 3 * DAY], strict=True)])
    order = [number["x"], number["y"]]
    np.testing.assert_allclose(flow_map(log).toarray()[order][:, order], [[1 / 3, 2 / 3], [1 / 2, 1 / 2]])


def test_getnext_graph(train):
    network = built("getnext", train, width=4).network
    gcn, attention = network.gcn, network.attention_map
    flow, features = torch.tensor(flow_map(train).toarray()), gcn.features(torch.eye(len(attention.projection)))
    state = features
    for depth, (weights, bias) in enumerate(zip(gcn.weights, gcn.biases, strict=True)):
        state = F.leaky_relu(flow @ state @ weights + bias, 0.2 if depth < 2 else 1)
    source, destination = (features @ attention.projection @ half for half in attention.ends.chunk(2))
    phi, rows = F.leaky_relu(source + destination.T, 0.2) * (1 + flow), np.array([3, 7, 3])
    assert_same_function(gcn.embed(gcn(), torch.arange(train.n_pois)), state, gcn.parameters())
    assert_same_function(attention.rows(attention(), rows), phi[rows], attention.parameters())


def test_sthgcn(train, queries):
    model, log = (
        built("sthgcn", train, width=2, frequencies=3, inner_width=4, own_links=2, similar_links=2),
        queries.log,
    )
    net, links, expected = model.network, model._links_of(log), []
    sessions, columns = links.sessions, (log.user, log.poi, log.category, log.weekday, log.hour)

    def intervals(seconds, km):
        values = torch.tensor(np.column_stack([seconds / HOUR, km]))[..., None]
        return torch.cos(values * net.intervals.rates + net.intervals.phases).flatten(1) @ net.intervals.matrix

    def pool(layer, messages, logits_of):
        keys, values = (linear(messages).unflatten(1, (layer.heads, -1)) for linear in (layer.key, layer.value))
        return (logits_of(keys).softmax(0)[..., None] * values).sum(0)

    def encode(layer, last):
        rows = sessions.members(np.array([last]), model.settings.window).values
        x = torch.cat([embed(table, column[rows]) for table, column in zip(net.tables, columns, strict=True)], dim=1)
        x = x + intervals(
            log.time[last] - log.time[rows], distance_km(log.lat[last], log.lon[last], log.lat[rows], log.lon[rows])
        )
        pooled = pool(layer, x, lambda keys: F.leaky_relu((keys * layer.seeds).sum(2), 0.2))
        return layer.finish((layer.seeds + pooled).view(1, -1))

    for last in queries.last:
        linked, h = links.of(np.array([last])).values[1:], encode(net.of_prefix, last)
        assert len(linked)
        assert (log.time[last] - log.time[linked] > DAY).all()
        messages = (
            torch.cat([encode(net.of_neighbour, each) for each in linked])
            + net.link_types[1 * (log.user[linked] == log.user[last])]
        )
        messages = messages + intervals(
            sessions.mean_time[last] - sessions.mean_time[linked],
            distance_km(*sessions.centroid[last], *sessions.centroid[linked].T),
        )
        query = net.query(h).view(2, -1)
        pooled = pool(net.across, messages, lambda keys, query=query: (keys * query).sum(2) / query.shape[1] ** 0.5)
        expected.append(net.output(net.finish(net.skip(h) / 2 + pooled.view(1, -1) / 2)))
    assert_same_function(model.score(queries), torch.cat(expected), net.parameters())


def test_kgrec_encoder(train):
    net = built("kgrec", train, width=4).network
    heads, relations = torch.tensor(net.heads), net.relations[net.triple_relation]
    mean_visited, users, entities = (
        F.normalize(torch.tensor(train.visited.toarray()).double(), p=1),
        [net.users],
        [net.entities],
    )
    for _ in range(2):
        e = entities[-1]
        logits = ((e @ net.projection)[heads] * (e @ net.projection)[net.tails] * relations).view(-1, 2, 2).sum(
            2
        ) / 2**0.5
        messages = (e[net.tails] * relations).view(-1, 2, 2)
        pooled = [
            (logits[heads == head].softmax(0)[..., None] * messages[heads == head]).sum(0).flatten()
            for head in range(len(e))
        ]
        users.append(F.normalize(mean_visited @ e[: train.n_pois]))
        entities.append(F.normalize(torch.stack(pooled)))
    assert_same_function(net(), torch.cat([sum(users), sum(entities)[: train.n_pois]]), net.parameters())


def test_transgnn_samples_follow_the_refined_similarity(train):
    net = built("transgnn", train, width=8, samples=4).network
    net.resample()
    graph = torch.tensor(net.graph.toarray()).double() + torch.eye(len(net.table))
    similarity = net.table @ net.table.T
    refined = similarity + 0.5 * (graph / torch.outer(graph.sum(0), graph.sum(0)).sqrt()) @ similarity
    assert torch.equal(net.sampled, refined.fill_diagonal_(torch.inf).topk(4).indices)


def test_transgnn_scores_the_kept_epoch_on_its_own_samples(town):
    assert_returns_to_its_best_epoch("transgnn", town["topk"], resample_every=1, validate_every=1, batch_size=128)


def test_geosan_quadkeys():
    # The tile x = 3, y = 5 of level 3 has the quadkey 213.
    grams = quadkey_grams(np.array([-55.0]), np.array([-22.0]))[0]
    assert np.base_repr(grams[0], 4).startswith("213")
    assert len(grams) == 12
    assert (grams[:-1] % 4**5 == grams[1:] // 4).all()
