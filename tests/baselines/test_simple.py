"""Hand-worked cases, and dense transcriptions of the closed forms."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse

from bench.data.datasets import load_dataset
from bench.kit import Queries
from bench.kit.geo import distance_km
from bench.protocol.problem import make_problem
from bench.protocol.registry import choose_protocol
from poimark_baselines.ials import solve_rows
from support import DAY, checkins_of, context_for, fitted, model_of


def scores(name, train, users=None, **settings):
    model = model_of(name, **settings)
    model.fit(train, context_for())
    return model.score(Queries.after(train, np.arange(train.n_users) if users is None else np.array(users)))


def log_of(visits):
    return checkins_of([(user, poi, day * DAY) for day, (user, poi) in enumerate(visits.split())])


def test_popularity_counts_people_and_frequency_own_visits_first():
    train, number = log_of("ax ax ax ax by cy bz bz cw")
    order = [number[poi] for poi in "xyzw"]
    assert scores("popularity", train, [0])[0, order].tolist() == [1, 2, 1, 1]
    assert scores("frequency", train, [1])[0, order] == pytest.approx([4 / 9, 1 + 2 / 9, 2 + 2 / 9, 1 / 9])


def test_markov_by_hand():
    train, number = log_of("bx bz ax ay ax")
    settings = {"half_life_days": 1, "transition_half_life_days": 1, "smoothing": 1, "global_weight": 3}
    x, y, z = scores("markov", train, [1], transition_weight=2, **settings)[0, [number[poi] for poi in "xyz"]]
    assert x == pytest.approx(1.25 / 1.75, abs=1e-3)
    assert y == pytest.approx(0.5 / 1.75 + 2 * 0.5 / 1.5 + 3 * 0.5 / 1.625, abs=1e-3)
    assert z == pytest.approx(3 * 0.125 / 1.625, abs=1e-3)


@pytest.mark.parametrize(("users", "pois"), [(8, 30), (30, 8)])
def test_ease_in_both_forms(users, pois):
    pairs = np.random.default_rng(0).integers([users, pois], size=(120, 2))
    train, _ = checkins_of([(str(user), str(poi), time) for time, (user, poi) in enumerate(pairs)])
    visited = train.visited.toarray().astype(float)
    inverse = np.linalg.inv(visited.T @ visited + 3 * np.eye(train.n_pois))
    weights = -inverse / inverse.diagonal()
    np.fill_diagonal(weights, 0)
    np.testing.assert_allclose(scores("ease", train, l2=3), visited @ weights, atol=1e-6)


def test_itemknn(town):
    train = town["topk"].train
    visited = train.visited.toarray()
    weights = visited.T @ visited / (np.sqrt(np.outer(train.visitors, train.visitors)) + 2)
    np.fill_diagonal(weights, 0)
    np.put_along_axis(weights, np.argsort(-weights, axis=0, kind="stable")[5:], 0, axis=0)
    np.testing.assert_allclose(scores("itemknn", train, neighbours=5, shrink=2), visited @ weights, atol=1e-6)


def test_ials_solves_each_row_exactly():
    rng = np.random.default_rng(0)
    extra, fixed = (
        rng.random((12, 20)) * (rng.random((12, 20)) < np.linspace(0, 0.9, 12)[:, None]),
        rng.normal(size=(20, 6)),
    )
    expected = [
        np.linalg.solve(fixed.T * (1 + row) @ fixed + 2 * np.eye(6), fixed.T @ ((1 + row) * (row > 0))) for row in extra
    ]
    start = torch.tensor(rng.normal(size=(12, 6)))
    rows, rotated = solve_rows(sparse.csr_array(extra), start, torch.tensor(fixed), 2, steps=6)
    np.testing.assert_allclose(rows @ rotated.T, np.array(expected) @ fixed.T, atol=1e-6)


def test_usg(town):
    train, model = town["topk"].train, model_of("usg", alpha=0.2, beta=0.3, eta=0.4)
    model.fit(train, context_for())
    assert model._exponent < 0
    visited, places, user = train.visited.toarray(), train.catalogue, 5
    friends = np.zeros((train.n_users,) * 2)
    friends[tuple(train.friends.T)] = friends[tuple(train.friends.T[::-1])] = 1
    cosine = visited @ visited[user] / np.linalg.norm(visited, axis=1) * (np.arange(train.n_users) != user)
    by_friends, by_pois = (each @ each[user] / np.maximum(each, each[user]).sum(axis=1) for each in (friends, visited))
    own = visited[user] > 0
    km = distance_km(places.lat[own, None], places.lon[own, None], places.lat, places.lon).clip(0.01)
    terms = (
        cosine @ visited,
        friends[user] * (0.4 * by_friends + 0.6 * by_pois) @ visited,
        (km**model._exponent).prod(0) * ~own,
    )
    expected = sum(share * term / term.max() for share, term in zip((0.5, 0.2, 0.3), terms, strict=True))
    np.testing.assert_allclose(model.score(Queries.after(train, np.array([user])))[0], expected, atol=2e-3)


@pytest.mark.parametrize("name", ["ease", "itemknn", "ials"])
def test_a_user_never_seen_gets_the_popular_places(name):
    rows = pd.DataFrame({"user": list("abcab"), "poi": list("xxxyz"), "time": range(5)})
    train, number = checkins_of(rows)
    assert scores(name, train, [99]).argmax() == number["x"]


def test_usg_prefers_near_places_with_any_seed():
    problem = make_problem(load_dataset("demo"), choose_protocol(), "topk")
    exponents = [fitted("usg", problem, seed).model._exponent for seed in range(6)]
    assert max(exponents) < 0
    assert np.ptp(exponents) < 0.05
