import numpy as np
import pytest

from bench import api
from bench.report.figures.leaderboards import pairwise_outcomes
from bench.report.findings import headline_of
from bench.report.stored import stored_leaderboards
from bench.report.verdicts import TIED, judge
from bench.run.shipped import shipped_store
from bench.stats.confidence_set import compare_all
from bench.stats.users import UserSums, differences

USERS = 150


def table(rng, gains, are_alike=True):
    """Hits of several models, best first. Users differ in how much they ask, how easy they are and what suits them."""
    counts, ease = 1 + rng.geometric(0.05, USERS), rng.uniform(0.3, 0.5, USERS)
    spreads = np.full(len(gains), 0.15) if are_alike else rng.uniform(0, 0.25, len(gains))
    chances = [ease + rng.uniform(-1, 1, USERS) * spread + gain for gain, spread in zip(gains, spreads, strict=True)]
    user_sums = [
        UserSums(rng.binomial(counts, each.clip(0, 1)).astype(float), counts.astype(float)) for each in chances
    ]
    return sorted(user_sums, key=lambda tally: -tally.value)


def false_verdicts(models, tables, are_alike):
    """The share of tables of equal models in which any row is declared worse than any other."""
    rng = np.random.default_rng(models)
    return np.mean([(compare_all(table(rng, [0] * models, are_alike)).p < 0.05).any() for _ in range(tables)])


@pytest.mark.parametrize("models", [5, 25])
def test_equal_models_are_seldom_told_apart(models):
    assert 0.025 < false_verdicts(models, 600, are_alike=True) <= 0.07


@pytest.mark.full
@pytest.mark.parametrize("are_alike", [True, False])
@pytest.mark.parametrize("models", [2, 5, 25])
def test_the_level_holds_over_many_tables(models, are_alike):
    assert 0.03 < false_verdicts(models, 2000, are_alike) <= 0.07


def test_two_rows_get_the_plain_paired_test():
    pair = table(np.random.default_rng(1), [0.02, 0])
    assert compare_all(pair).p[0, 1] == differences([tuple(pair)])[0].p > 0.001


@pytest.mark.parametrize("hopeless", [1, 20])
def test_hopeless_models_hide_nothing(hopeless):
    rng, found = np.random.default_rng(2), []
    for _ in range(20):
        rows = table(rng, [0.04, 0, 0, *[-0.25] * hopeless])
        found.append(compare_all(rows[:3]).p)
        np.testing.assert_allclose(compare_all(rows).p[:3, :3], found[-1], atol=1e-3)
    assert 0.2 < np.mean([each[0, 1] < 0.05 for each in found]) < 0.95


def test_a_gap_is_significant_just_when_it_exceeds_the_least_gap():
    rng = np.random.default_rng(3)
    for _ in range(30):
        rows = table(rng, rng.uniform(0, 0.06, 6), are_alike=False)
        values, tests = np.array([row.value for row in rows]), compare_all(rows)
        assert ((tests.p < 0.05) == (np.abs(values[:, None] - values) > tests.least_gap)).all()


def test_marks_sentences_pairs_and_compare_agree_on_every_shipped_board():
    for leaderboard in stored_leaderboards(shipped_store(), (), (), None):
        figures = judge(leaderboard, leaderboard.task.primary).figures
        is_tied = [figures[row.first.title].mark == TIED for row in leaderboard.rows[1:]]
        assert (pairwise_outcomes(leaderboard)[0, 1:] == 0).tolist() == is_tied
        assert headline_of(leaderboard).is_clear == (not any(is_tied))
    where = {"shipped": True, "dataset": "nyc", "protocol": "strict", "tasks": "next"}
    p = api.leaderboard(against="hgl", **where).set_index("model").loc["plspl", "p"]["mrr"]
    assert api.compare("plspl", "hgl", **where).loc[0, "p_adjusted"] == p


def test_a_clear_gap_stays_clear():
    rows = api.leaderboard(shipped=True, dataset="nyc", protocol="strict", tasks="next")
    assert rows.loc[:1, ["model", "tied"]].to_numpy().tolist() == [["haunt", True], ["markov", False]]
    assert rows.loc[1, "p"]["mrr"] < 0.001
