import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy import sparse, stats
from scipy.sparse.csgraph import shortest_path

from bench.kit.attention import attend, attend_by_gathering
from bench.kit.graphs import Lists, undirected
from bench.kit.layers import Dropout, TransformerLayer, causal_mask
from bench.kit.precision import product_dtype
from bench.kit.ragged import Ragged
from bench.kit.sampled_attention import best_matches, hop_counts
from bench.kit.sampling import TripleSampler
from bench.kit.softmax import softmax_loss
from support import assert_same_function


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("form", [attend, attend_by_gathering])
def test_attention(float64, form):
    queries, keys, values = (torch.randn(shape, requires_grad=True) for shape in [(4, 2, 5), (9, 5), (9, 3)])
    members, kept = [[3, 1, 1, 8], [], [2], [0, 4, 5]], torch.rand(8, 2)
    lists = Lists(Ragged.from_lengths(np.array([4, 0, 1, 3]), np.concatenate(members).astype(int)))
    plain = [
        ((30 * query @ keys[rows].T).softmax(dim=1) * mask.T) @ values[rows]
        for query, rows, mask in zip(queries, members, kept.split([4, 0, 1, 3]), strict=True)
    ]
    assert_same_function(form(30 * queries, lists, keys, values, kept), torch.stack(plain), [queries, keys, values])


@pytest.mark.parametrize("bias_shape", [None, (20_000,), (600, 20_000)])
@pytest.mark.parametrize("smoothing", [0, 0.2])
def test_softmax_loss(float64, bias_shape, smoothing):
    states, table = torch.randn(600, 3, requires_grad=True), torch.randn(20_000, 3, requires_grad=True)
    bias, targets = bias_shape and torch.randn(bias_shape, requires_grad=True), torch.randint(20_000, (600,))
    plain = F.cross_entropy(states @ table.T + (0 if bias is None else bias), targets, label_smoothing=smoothing)
    fast = softmax_loss(states, table, targets, bias, smoothing)
    assert_same_function(fast, plain, [states, table] + ([] if bias is None else [bias]))


def test_softmax_loss_in_bfloat16_keeps_the_gradients_direction():
    states, table = torch.randn(300, 16, requires_grad=True), torch.randn(900, 16, requires_grad=True)
    targets = torch.randint(900, (300,))
    exact = torch.autograd.grad(softmax_loss(states, table, targets, label_smoothing=0.1), [states, table])
    torch.set_float32_matmul_precision("medium")
    try:
        assert product_dtype(torch.float32) == torch.bfloat16
        rounded = torch.autograd.grad(softmax_loss(states, table, targets, label_smoothing=0.1), [states, table])
    finally:
        torch.set_float32_matmul_precision("highest")
    for one, other in zip(exact, rounded, strict=True):
        assert (one - other).norm() < 0.03 * one.norm()


def test_transformer_layer_is_torchs(float64):
    ours, theirs = TransformerLayer(8, 2, 16, 0), torch.nn.TransformerEncoderLayer(8, 2, 16, 0, batch_first=True)
    for source, target in zip(ours.parameters(), theirs.parameters(), strict=True):
        target.data = source.data
    states = torch.randn(3, 5, 8, requires_grad=True)
    assert_same_function(ours(states, causal_mask(states)), theirs(states, causal_mask(states)), [states])


def test_dropout_drops_its_rate_and_keeps_the_mean():
    dropped = Dropout(0.3)(torch.ones(50_000, 4))
    assert (dropped == 0).float().mean(dim=0).tolist() == pytest.approx([0.3] * 4, abs=0.01)
    assert dropped.mean() == pytest.approx(1, abs=0.01)


def test_negatives_are_uniform_over_unvisited_places_and_sampling_ends():
    sampler = TripleSampler(sparse.csr_array(np.array([[1, 1, 1, 1, 1], [1, 0, 1, 0, 0], [0, 1, 1, 1, 1.0]])), "cpu")
    assert sorted(sampler.draw()[:2].T.tolist()) == [[1, 0], [1, 2], [2, 1], [2, 2], [2, 3], [2, 4]]
    user, _, negative = torch.cat([sampler.draw() for _ in range(500)], dim=1)
    assert set(negative[user == 2].tolist()) == {0}
    drawn, counts = negative[user == 1].unique(return_counts=True)
    assert drawn.tolist() == [1, 3, 4]
    assert stats.chisquare(counts.numpy()).pvalue > 0.01


def test_best_matches_are_the_top_k_after_the_node_itself():
    asking, offered = torch.randn(2, 1000, 6)
    expected = (asking @ offered.T).fill_diagonal_(torch.inf).topk(7)
    found, values = best_matches(asking, offered, 7, torch.randperm(1000))
    assert torch.equal(found, expected.indices)
    torch.testing.assert_close(values, expected.values)


def test_hop_counts_are_shortest_paths():
    graph = undirected(*np.random.default_rng(0).integers(60, size=(2, 80)), 60)
    hops = hop_counts(graph.indptr, graph.indices, np.tile(np.arange(60), (60, 1)))
    np.testing.assert_array_equal(hops, np.minimum(shortest_path(graph.toarray(), unweighted=True), 4))
