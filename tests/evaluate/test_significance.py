import itertools

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from bench import api
from bench.evaluate.metrics.pairs import AUC, PairScores
from bench.report.stored import stored_leaderboards
from bench.run.store import Store
from bench.stats import users as significance
from bench.stats.users import UserSums, differences, holm, intervals

USERS, WORLDS = 200, 1000


def simulate(gain, seed=0, users=USERS, worlds=WORLDS):
    """Hits of two models. Users differ in how much they ask, how easy they are, and which model suits them."""
    rng = np.random.default_rng(seed)
    for _ in range(worlds):
        user = np.repeat(np.arange(users), 1 + rng.geometric(0.05, users))
        ease, suits = rng.uniform(0.25, 0.55, users), rng.uniform(-0.2, 0.2, users)
        hits = [rng.random(len(user)) < chance[user] for chance in (ease + suits + gain, ease - suits)]
        yield user, [each.astype(float) for each in hits]


def tallied(worlds, users=USERS):
    return [tuple(UserSums.of(each, user, users) for each in hits) for user, hits in worlds]


def test_false_positives_are_near_5_percent_where_a_test_of_queries_fails():
    assert 0.03 < np.mean([each.p < 0.05 for each in differences(tallied(simulate(0)))]) < 0.07
    by_query = [abs((a - b).mean()) / (a - b).std() * np.sqrt(len(a)) for _, (a, b) in simulate(0)]
    assert np.mean(np.array(by_query) > 1.96) > 0.2


def test_intervals_cover_near_95_percent():
    pairs = tallied(simulate(0.02))
    assert 0.92 < np.mean([low < 0.4 < high for low, high in intervals([b for _, b in pairs])]) < 0.97
    assert 0.92 < np.mean([each.interval[0] < 0.02 < each.interval[1] for each in differences(pairs)]) < 0.97


def test_a_planted_gain_is_found_in_its_direction():
    found = differences(tallied(simulate(0.15, worlds=50)))
    assert all(each.p < 0.05 and each.interval[0] > 0 for each in found)
    assert all(each.value < 0 for each in differences([pair[::-1] for pair in tallied(simulate(0.15, worlds=5))]))


def test_dealing_many_users_into_blocks_keeps_the_level(monkeypatch):
    monkeypatch.setattr(significance, "_MAX_UNITS", 64)
    assert 0.03 < np.mean([each.p < 0.05 for each in differences(tallied(simulate(0)))]) < 0.07


def test_p_is_that_of_all_sign_flips_and_never_zero():
    gaps, ones = np.array([3.0, 1, -2, 4, 1, 2, -1, 2]), np.ones(8)
    exact = np.mean([abs(gaps @ signs) >= gaps.sum() for signs in itertools.product((1, -1), repeat=8)])
    nothing = UserSums(0 * ones, ones)
    found, same = differences([(UserSums(gaps, ones), nothing), (nothing, nothing)])
    assert (found.p, same.p, same.interval) == (pytest.approx(exact, abs=0.015), 1, (0, 0))
    assert differences([(UserSums(np.ones(60), np.ones(60)), UserSums(np.zeros(60), np.ones(60)))])[0].p == 1 / 10_001


def test_holm_by_hand():
    assert holm([0.04, 0.01, 0.03, 0.6, 0.7]) == pytest.approx([0.12, 0.05, 0.12, 1, 1])


@pytest.mark.parametrize("protocol", ["strict", "rolling"])
def test_the_sums_of_users_give_each_metric(town_csv, protocol):
    api.run("frequency", dataset=town_csv, tasks=["next", "topk", "ctr"], protocol=protocol, min_poi_checkins=2)
    for leaderboard in stored_leaderboards(Store("results"), (), (), None):
        (row,) = leaderboard.rows
        names = leaderboard.metric_names - {"coverage@10"}
        by_user = {name: leaderboard.user_sums(row, name)[0].value for name in names}
        assert by_user == pytest.approx({name: row.mean(name) for name in names})


def test_the_interval_of_auc_is_that_of_recomputing_it_on_resampled_users():
    rng = np.random.default_rng(0)
    user = np.repeat(np.arange(150), rng.integers(1, 12, 150))
    scores = rng.normal([1, 0, 0, 0], 1, (len(user), 4)) + rng.normal(0, 1, (150, 4))[user]
    rows = [np.flatnonzero(user == each) for each in range(150)]
    samples = (np.concatenate([rows[each] for each in rng.integers(150, size=150)]) for _ in range(2000))
    expected = np.quantile(
        [roc_auc_score(np.tile([1, 0], len(sample)), scores[sample, :2].ravel()) for sample in samples], [0.025, 0.975]
    )
    assert intervals([AUC.user_sums(PairScores(scores, user, 150, 0))])[0] == pytest.approx(expected, abs=0.005)
