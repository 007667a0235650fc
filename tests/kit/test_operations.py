import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy import sparse, stats
from scipy.sparse.csgraph import shortest_path

from bench.kit import simd
from bench.kit.attention import attend, dots, mean_of
from bench.kit.bpr import bpr_loss
from bench.kit.bpr_adam import BprAdam
from bench.kit.dropout import Dropout
from bench.kit.geo import distance_km, unit_vectors
from bench.kit.graphs import Lists, SparseMatrix, bipartite, normalise_symmetrically, undirected
from bench.kit.layers import TransformerLayer, causal_mask, distances_km, lookup, unit_rows
from bench.kit.precision import product_dtype
from bench.kit.propagation import LightPropagation
from bench.kit.ragged import Ragged
from bench.kit.sampled_attention import best_matches, hop_counts
from bench.kit.sampling import TripleSampler
from bench.kit.softmax import softmax_loss
from support import assert_same_function


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(params=["kernels", "tensors"])
def _on_both_paths(request, monkeypatch):
    """The compiled kernels, and the tensor operations that a GPU takes."""
    if request.param == "tensors":
        monkeypatch.setattr(simd, "_KERNEL_DEVICES", ())


# Widths that need every count of lanes, and none but the last.
both_paths, widths = pytest.mark.usefixtures("_on_both_paths", "float64"), pytest.mark.parametrize("width", [5, 83])
MEMBERS = [[3, 1, 1, 8], [], [2], [0, 4, 5]]
LISTS = Lists(Ragged.from_lengths(np.array([4, 0, 1, 3]), np.concatenate(MEMBERS).astype(int)))


@both_paths
@widths
@pytest.mark.parametrize("heads", [(), (2,)])
def test_attention(width, heads):
    shapes = [(4, 2, width), (9, *heads, width), (9, *heads, width + 2)]
    (queries, keys, values), kept = (torch.randn(shape, requires_grad=True) for shape in shapes), torch.rand(8, 2)
    by_head = [table.view(9, -1, table.shape[-1]).expand(9, 2, -1) for table in (keys, values)]
    plain = [
        (((3 * query * by_head[0][rows]).sum(2).softmax(dim=0) * mask)[..., None] * by_head[1][rows]).sum(0)
        for query, rows, mask in zip(queries, MEMBERS, kept.split([4, 0, 1, 3]), strict=True)
    ]
    assert_same_function(attend(3 * queries, LISTS, keys, values, kept), torch.stack(plain), [queries, keys, values])
    assert_same_function(attend(1e3 * queries, LISTS, keys), attend(1e3 * queries, LISTS, keys, keys), [queries, keys])


@both_paths
@widths
def test_means_and_dots_of_lists(width):
    table, vectors = torch.randn(9, width, requires_grad=True), torch.randn(4, width)
    plain = torch.stack([table[rows].sum(0) / max(len(rows), 1) for rows in MEMBERS])
    assert_same_function(mean_of(LISTS, table), plain, [table])
    products = [table[rows] @ vector for rows, vector in zip(MEMBERS, vectors, strict=True)]
    torch.testing.assert_close(dots(vectors, LISTS, table), torch.cat(products))


@both_paths
@widths
def test_sparse_product(width):
    matrix, table = sparse.random(40, 30, 0.1, random_state=0), torch.randn(30, width, requires_grad=True)
    assert_same_function(SparseMatrix(matrix)(table), torch.tensor(matrix.toarray()) @ table, [table])


@both_paths
@pytest.mark.parametrize("layers", [0, 1, 3])
@pytest.mark.parametrize("shape", [(9, 90), (90, 9)])
def test_propagation_for_some_rows_gives_those_rows(layers, shape):
    visited = sparse.csr_array(sparse.random(*shape, 0.3, random_state=0).sign())
    adjacency = torch.tensor(normalise_symmetrically(bipartite(visited)).toarray())
    table, rows = torch.randn(99, 83, requires_grad=True), torch.tensor([[2, 2, 5], [40, 98, 33]])
    plain = sum(adjacency.matrix_power(depth) @ table for depth in range(layers + 1))
    assert_same_function(LightPropagation(visited, layers)(table), plain, [table])
    assert_same_function(LightPropagation(visited, layers)(table, rows)[rows], plain[rows], [table])


@both_paths
@widths
@pytest.mark.parametrize("negatives", [1, 3])
def test_bpr_loss(width, negatives):
    table, batch = torch.randn(300, width, requires_grad=True), torch.randint(300, (2 + negatives, 50))
    user, positive, *others = table[batch]
    ranking = [-F.logsigmoid(0.1 * (user * (positive - each)).sum(1)).mean() for each in others]
    norms = table[batch].square().sum(2).mean(1)
    plain = sum(ranking) / negatives + 0.3 / 2 * (norms[:2].sum() + norms[2:].mean())
    assert_same_function(bpr_loss(table, batch, 0.3, 0.1), plain, [table])


@widths
def test_the_fused_step_is_adams_on_the_bpr_loss(float64, width):
    start = torch.randn(70, width)
    ours, table = (start.clone().requires_grad_() for _ in range(2))
    fused, plain = BprAdam(ours, 0, 0.3), torch.optim.Adam([table])
    # Most rows are used at first, and then left to coast for longer than the kernel follows them.
    for step, batch in enumerate([*torch.randint(69, (20, 3, 15)), *torch.randint(30, (430, 3, 4))]):
        fused.param_groups[0]["lr"] = plain.param_groups[0]["lr"] = 0.05 / (1 + step % 7)
        torch.testing.assert_close(fused.step_on(batch), bpr_loss(table, batch))
        plain.zero_grad()
        bpr_loss(table, batch, 0.3).backward()
        plain.step()
    fused.settle()
    torch.testing.assert_close(ours, table)


def test_unit_rows(float64):
    vectors = torch.randn(2, 5, 3, requires_grad=True)
    assert_same_function(unit_rows(vectors), F.normalize(vectors, dim=2), [vectors])
    assert not unit_rows(torch.zeros(1, 3)).any()


@pytest.mark.parametrize("shapes", [(), [(20_000,)], [(20_000,), (601, 20_000)]])
@pytest.mark.parametrize("smoothing", [0, 0.2])
def test_softmax_loss(float64, shapes, smoothing):
    states, table, *added = (torch.randn(shape, requires_grad=True) for shape in [(601, 3), (20_000, 3), *shapes])
    targets, (bias, shifts, *_) = torch.randint(20_000, (601,)), [*added, None, None]
    plain = F.cross_entropy(states @ table.T + sum(added), targets, label_smoothing=smoothing)
    assert_same_function(softmax_loss(states, table, targets, bias, smoothing, shifts), plain, [states, table, *added])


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


@both_paths
@widths
def test_lookup_gives_zero_past_the_tables_end(width):
    table = torch.randn(4, width, requires_grad=True)
    rows = torch.tensor([[3, 9, 0], [3, 4, 3]])
    padded = torch.cat([table, torch.zeros(6, width)])
    assert_same_function(lookup(table, rows), padded[rows], [table])


@pytest.mark.usefixtures("_on_both_paths")
@pytest.mark.parametrize("degrees", [0.01, 1, 90])
@pytest.mark.parametrize("others_shape", [(19,), (3, 19)])
def test_distances_are_the_haversine_formulas(degrees, others_shape):
    rng = np.random.default_rng(0)
    here = rng.uniform(-degrees, degrees, (2, 3, 5))
    there = rng.uniform(-degrees, degrees, (2, *others_shape))
    here[0, 0, 0] = np.nan
    expected = np.nan_to_num(distance_km(*here[..., None], *there[..., None, :]))
    points = (
        torch.tensor(unit_vectors(*each.reshape(2, -1))).float().view(*each.shape[1:], 3) for each in (here, there)
    )
    np.testing.assert_allclose(distances_km(*points), expected, rtol=1e-4, atol=2e-3)


def test_a_transformer_layer_finishes_just_the_positions_that_are_asked_for(float64):
    layer = TransformerLayer(8, 2, 16, 0)
    states = torch.randn(3, 5, 8, requires_grad=True)
    positions = torch.tensor([14, 0, 7, 7])
    whole = layer(states, causal_mask(states)).flatten(0, 1)
    assert_same_function(layer(states, causal_mask(states), positions), whole[positions], [states])


def test_dropout_drops_its_rate_and_keeps_the_mean():
    dropped = Dropout(0.3)(torch.ones(50_000, 4))
    assert (dropped == 0).float().mean(dim=0).tolist() == pytest.approx([0.3] * 4, abs=0.01)
    assert dropped.mean() == pytest.approx(1, abs=0.01)


def test_dropout_decides_independently_and_its_gradient_follows_its_mask():
    values, dropout = torch.ones(400, 256, requires_grad=True), Dropout(0.5)
    first, second = dropout(values), dropout(values)
    assert torch.equal(torch.autograd.grad(first.sum(), values)[0], first)
    for one, other in [(first, second), (first[1:], first[:-1]), (first[:, 1:], first[:, :-1])]:
        assert (one == other).float().mean() == pytest.approx(0.5, abs=0.01)


@both_paths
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
