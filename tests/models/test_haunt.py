from dataclasses import replace

import numpy as np
import pytest

from bench.evaluate.scoring import score_matrix
from bench.kit import Queries
from bench.kit.queries import training_queries
from bench.kit.ragged import Ragged
from bench.protocol.problem import make_problem
from bench.protocol.registry import choose_protocol
from poimark_models.haunt.candidates import HAUNT_COLUMNS, Scout, _shortlist
from poimark_models.haunt.habits import HABIT_COLUMNS
from support import DAY, HOUR, dataset_of, fitted, model_of

QUICK = {"epochs": 4, "width": 32, "batch_size": 64}
GROUPS = sorted({*HAUNT_COLUMNS, "similar_users", "friends"})


@pytest.fixture(scope="module")
def rounds():
    """Everyone walks a round of five places of their own, at random times. There are no positions or categories."""
    rng, rows = np.random.default_rng(0), []
    for user in range(40):
        places, start = rng.choice(30, 5, replace=False), 37 * DAY * (user == 0)
        times = np.sort(rng.integers(start, 40 * DAY, 80))
        rows += [(user, places[step % 5], time) for step, time in enumerate(times)]
    return make_problem(dataset_of(rows), choose_protocol(), "next")


def test_it_learns_steps_without_positions_or_categories_even_for_a_new_user(rounds):
    harness, test = fitted("haunt", rounds, **QUICK), rounds.test
    hits = score_matrix(harness.model, test.queries).argmax(axis=1) == test.poi
    is_new = test.queries.user >= rounds.train.n_users
    assert (hits.mean() > 0.9, is_new.sum() > 50, hits[is_new].mean() > 0.8) == (True, True, True)
    weights = harness.model.weigh_reasons(test.queries, np.arange(len(hits)), test.poi)
    assert np.mean(weights["steps"] > 0.25 * np.max(list(weights.values()), axis=0)) > 0.7
    np.testing.assert_allclose(weights["friends"], 0, atol=1e-4)


def test_it_uses_the_time_when_it_is_known():
    rng = np.random.default_rng(0)
    rows = [
        (user, (user + 7 * slot) % 30, day * DAY + (6 + 5 * slot) * HOUR + rng.integers(1800))
        for user in range(30)
        for day in range(40)
        for slot in rng.choice(4, 2, replace=False)
    ]
    problem = make_problem(dataset_of(rows), choose_protocol(target_time=True), "next")
    assert fitted("haunt", problem, **QUICK).measure(problem.test)["acc@1"] > 0.95


def test_counts_match_the_log(town):
    test, train = town["next"].test, town["next"].train
    log, queries = test.queries.log, test.queries[::20]
    haunts, _ = Scout(train, model_of("haunt").settings, "next").haunts(queries)
    columns = [len(HABIT_COLUMNS) - 8, HAUNT_COLUMNS.index("popularity"), HAUNT_COLUMNS.index("popularity") + 2]
    for query, poi, found in zip(haunts.pois.owner, haunts.pois.values, haunts.evidence[:, columns], strict=True):
        visitors = log.user[: queries.cutoff[query]][log.poi[: queries.cutoff[query]] == poi]
        expected = [(visitors == queries.user[query]).sum(), len(visitors) + 0.1, len(set(visitors)) + 0.1]
        assert (2 * found.float()).exp().tolist() == pytest.approx(expected, rel=0.01)


def test_a_training_sample_sees_nothing_after_its_cutoff_not_even_in_the_catalogue(town):
    train = town["next"].train
    scout, queries = Scout(train, model_of("haunt").settings, "next"), training_queries(train)[0]
    for at in (300, 900, 1500):
        query = queries[at : at + 1]
        found = []
        for asked in (query, replace(query, log=train.head(query.cutoff[0]))):
            haunts, _ = scout.haunts(asked)
            found.append([haunts, scout.elsewhere(asked, haunts.pois, 500)[0]])
        for whole, cut in zip(*found, strict=True):
            assert whole.evidence.equal(cut.evidence)
            assert train.head(query.cutoff[0]).popularity[whole.pois.values].min() >= train.popularity.min()


def test_the_sampled_softmax_is_unbiased_and_targets_come_first():
    rng = np.random.default_rng(0)
    chances, values, draws = rng.dirichlet(np.ones(50)).astype(np.float32), rng.random(50), 20_000
    targets = Ragged(np.arange(draws + 1), np.full(draws, 7))
    asked, weight = _shortlist(np.tile(chances, (draws, 1)), 10, (targets, rng))
    assert set(asked.values[asked.offsets[:-1]]) == {7}
    assert (values * chances)[asked.values] @ weight / draws == pytest.approx(values @ chances, rel=0.01)


def test_scores_are_chances(town):
    scores = score_matrix(fitted("haunt", town["next"], epochs=1, shortlist=20).model, town["next"].test.queries)
    np.testing.assert_allclose(np.exp(scores).sum(axis=1), 1, atol=1e-3)


@pytest.mark.parametrize(("groups", "field"), [(["friends"], "friends"), (["distance", "area", "steps"], "lat")])
def test_evidence_that_is_turned_off_is_not_read(town, groups, field):
    queries = town["next"].test.queries
    changed = replace(
        queries,
        log=replace(queries.log, **{field: {"friends": queries.log.friends[:0], "lat": queries.log.lat[::-1]}[field]}),
    )
    for is_on in (True, False):
        model = fitted("haunt", town["next"], epochs=1, **dict.fromkeys(groups, is_on)).model
        assert np.array_equal(score_matrix(model, queries), score_matrix(model, changed)) != is_on


def test_with_every_group_off_it_still_answers(town):
    model = fitted("haunt", town["topk"], epochs=1, **dict.fromkeys(GROUPS, False)).model
    assert np.isfinite(score_matrix(model, Queries.after(town["topk"].train, np.array([0, 10_000])))).all()
