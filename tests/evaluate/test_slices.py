import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.evaluate.scoring import score_matrix, top_of_rows
from bench.evaluate.slices import slice_targets
from bench.kit.geo import distance_km
from support import fitted, graded


def test_slices_match_a_plain_reading_of_the_log(town):
    problem = town["next"]
    log, place, train = problem.split.log, problem.split.place, problem.train
    slices = slice_targets(problem, problem.test.query, problem.test.poi)
    trips = np.bincount(train.user, train.opens_trajectory, log.user.max() + 1)
    for target, row in enumerate(problem.test.rows):
        before = np.flatnonzero(log.user[:row] == log.user[row])
        length = len(before) - max(np.flatnonzero(np.diff(log.time[before]) > 86_400) + 1, default=0)
        held = {name for name, targets in slices.items() if targets[target]}
        assert ("revisit" in held) == (place[row] in place[before]) == ("first visit" not in held)
        assert ("first, listed" in held) == ("first visit" in held and log.poi[row] < log.n_pois)
        assert ("trip of 1" if length == 1 else "trip of 2-4" if length < 5 else "trip of 5+") in held
        assert len(held & {"head POI", "tail POI", "unseen POI"}) == 1
        low, high = np.quantile(trips[: train.n_users], [0.3, 0.7])
        if trips[log.user[row]] not in (low, high):
            assert ("most active" in held, "least active" in held) == (
                trips[log.user[row]] > high,
                trips[log.user[row]] < low,
            )
    popularity = np.append(train.popularity, 0)[problem.test.poi]
    assert (
        popularity[slices["head POI"]].min()
        >= np.quantile(train.popularity, 0.8)
        >= popularity[slices["tail POI"]].max()
    )


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from([-np.inf, 0, 1, 2, 3.5]), st.booleans()), min_size=1), st.integers(1, 5))
def test_top_lists_are_a_stable_sort_without_the_masked(cells, count):
    scores, masked = np.array([[score for score, _ in cells]], float), np.flatnonzero([hidden for _, hidden in cells])
    expected = [poi for poi in np.argsort(-scores[0], kind="stable") if poi not in masked]
    assert (
        top_of_rows(scores, np.array([0, len(masked)]), masked, count)[0].tolist() == (expected + [-1] * count)[:count]
    )


@pytest.mark.parametrize("task", ["next", "topk"])
def test_beyond_accuracy_matches_a_loop_over_queries(town, task):
    problem = town[task]
    harness, test, log = fitted("itemknn", problem), problem.test, problem.split.log
    scores, places, counts = score_matrix(harness.model, test.queries), log.catalogue, problem.train.popularity
    if test.masked is not None:
        scores[test.masked.toarray()] = -np.inf
    lists, hits, km = np.argsort(-scores, kind="stable")[:, :10], [], []
    for query, top in enumerate(lists[:, 0]):
        rows = test.rows[test.query == query]
        own, *targets = (
            set(places.category_names[each].split("|")) for each in [places.category[top], *log.category[rows]]
        )
        hits.append(any(own & each for each in targets))
        km.append(distance_km(places.lat[top], places.lon[top], log.lat[rows], log.lon[rows]).min())
    percentile = [((counts < count).mean() + (counts <= count).mean()) / 2 for count in counts[lists].ravel()]
    assert graded(harness)[task].beyond == pytest.approx(
        {
            "coverage@10": len(set(lists.ravel())) / log.n_pois,
            "popularity@10": np.mean(percentile),
            "category_hit@1": np.mean(hits),
            "km@1": np.mean(km),
        }
    )
