"""Every model on training rows that are not the log's first ones, and on trajectories from the data's own ids."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from bench.evaluate.scoring import score_matrix
from bench.kit import Queries
from bench.kit.checkins import TRAJECTORY_GAP_SECONDS
from bench.protocol.tasks import TASKS
from bench.registry import registered_models
from poimark_baselines.sthgcn import _trajectories
from poimark_models.haunt.candidates import Scout
from support import DAY, checkins_of, context_for, model_of

_BRIEF = {"epochs": 1, "batch_size": 512, "mixed_precision": False}


@pytest.fixture(scope="module")
def log(town):
    """The town's users and POIs, in a log in which some of the users leave early."""
    whole = town["next"].train
    leaves_at = np.random.default_rng(0).integers(len(whole) // 20, 2 * len(whole), whole.n_users)
    is_first_visit = np.isin(np.arange(len(whole)), np.unique(whole.poi, return_index=True)[1])
    return whole.take(np.flatnonzero((np.arange(len(whole)) < leaves_at[whole.user]) | is_first_visit))


def with_given_trajectories(log):
    """Trajectories that begin at random, so that some span a long gap and others follow none."""
    given = replace(log, given_openers=np.random.default_rng(0).random(len(log)) < 0.2, openers_are_targets=False)
    is_long_gap = (log.time - log.time[log.previous] > TRAJECTORY_GAP_SECONDS)[log.previous >= 0]
    opens = given.opens_trajectory[log.previous >= 0]
    assert (is_long_gap & ~opens).any()
    assert (opens & ~is_long_gap).any()
    return given


def leave_last_out(log):
    """The training rows, and the rows of `log` that are held out: each user's last, unless its POI needs it."""
    last = Queries.after(log, np.unique(log.user)).last
    first_visits = np.unique(log.poi, return_index=True)[1]
    held_out = np.setdiff1d(last[log.previous[last] >= 0], first_visits)
    return log.take(np.setdiff1d(np.arange(len(log)), held_out)), held_out


@pytest.mark.parametrize("trajectories", ["by gaps", "given"])
@pytest.mark.parametrize("name", registered_models())
def test_a_model_fitted_on_a_subset_needs_nothing_past_the_cutoff(name, trajectories, offline, log, tmp_path):
    log = with_given_trajectories(log) if trajectories == "given" else log
    train, held_out = leave_last_out(log)
    known = type(model_of(name).settings).model_fields
    model = model_of(name, **{key: value for key, value in _BRIEF.items() if key in known}, **offline)

    def retrieve(queries):
        return np.tile(train.popularity, (len(queries), 1))

    torch.manual_seed(0)
    model.fit(train, context_for(TASKS[model.tasks[0]].fitted_for, tmp_path, retrieve=retrieve))

    queries = Queries.before(log, held_out, with_target_time=False)
    assert queries.cutoff.min() < len(train) / 5 < len(train) < queries.cutoff.max()
    for at in np.argsort(queries.cutoff)[[0, len(queries) // 4, -1]]:
        query = queries[at : at + 1]
        scores = score_matrix(model, query)
        assert np.isfinite(scores).all()
        assert np.ptp(scores) > 0
        without_future = score_matrix(model, replace(query, log=log.head(query.cutoff[0])))
        np.testing.assert_allclose(without_future, scores, atol=1e-5 * np.abs(scores).max())


def test_haunt_offers_a_poi_once_the_querys_own_log_has_listed_it():
    rows = [("a", "x"), ("a", "x"), ("a", "x"), ("a", "x"), ("b", "y"), ("b", "x"), ("b", "y"), ("b", "x")]
    log, number = checkins_of([(user, poi, time) for time, (user, poi) in enumerate(rows)])
    # The second check-in at y is row 4 of the training rows, and row 6 of the log.
    scout = Scout(log.take(np.array([0, 1, 4, 5, 6])), model_of("haunt").settings, "next")
    offered = []
    for row in (5, 6, 7):
        query = Queries.before(log, np.array([row]), with_target_time=False)
        haunts = scout.haunts(query)[0].pois
        offered.append({*haunts.values, *scout.elsewhere(query, haunts, 5)[0].pois.values})
    assert [number["y"] in each for each in offered] == [False, False, True]
    assert scout.listed_at(log.head(6))[number["y"]] == 6


def test_sthgcn_splits_trajectories_where_the_data_does_and_at_long_gaps():
    log, _ = checkins_of([("a", "xy"[time % 2], time) for time in (0, 1, 2, 3, 3 * DAY)])
    given = replace(log, given_openers=np.array([True, False, True, False, False]))
    assert _trajectories(log).first.tolist() == [0, 0, 0, 0, 4]
    assert _trajectories(given).first.tolist() == [0, 0, 2, 2, 4]


def test_given_trajectories_stay_apart_when_a_first_row_is_left_out():
    log, _ = checkins_of([("a", "xy"[time % 2], time) for time in range(5)])
    given = replace(log, given_openers=np.array([True, False, True, False, False]))
    assert given.take(np.array([0, 1, 3, 4])).opens_trajectory.tolist() == [True, False, True, False]
    assert given.head(4).given_openers.tolist() == [True, False, True, False]
