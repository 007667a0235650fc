import numpy as np
import pytest

from bench.kit import Queries
from bench.kit.geo import Grid, distance_km
from bench.kit.queries import training_queries
from bench.kit.ragged import stable_order
from bench.kit.sequences import SequenceBatch
from support import DAY, built, checkins_of


def test_transitions_cross_neither_users_nor_unknown_pois():
    visits = ["aA", "cC", "aB", "cD", "a?", "aA", "dB", "eC", "fD"]
    log, number = checkins_of([(user, poi, time) for time, (user, poi) in enumerate(visits)])
    edges = {tuple(log.poi[list(step)]) for step in zip(*log.transitions(), strict=True)}
    assert edges == {(number["A"], number["B"]), (number["C"], number["D"])}


def test_histories_and_trajectories():
    log, _ = checkins_of([("a", "x", 0), ("b", "y", 1), ("a", "y", DAY), ("a", "x", 2 * DAY + 1), ("a", "y", 3 * DAY)])
    assert log.opens_trajectory.tolist() == [True, True, False, True, False]
    queries, targets = training_queries(log)
    assert targets.tolist() == log.poi[2:].tolist()
    assert queries.history().values.tolist() == [0, 0, 2, 0, 2, 3]
    assert queries.history(limit=2).values.tolist() == [0, 0, 2, 2, 3]
    assert queries.history(within_trajectory=True).values.tolist() == [0, 0, 2, 3]
    assert Queries.after(log, np.array([1, 7])).history().lengths.tolist() == [1, 0]
    assert (log.weekday[0], log.hour[0]) == (3, 0)  # 1 January 1970 was a Thursday.


@pytest.mark.parametrize("name", ["lstm", "flashback"])
def test_windows_ask_for_every_training_sample_once_and_at_its_own_position(town, name):
    model = built(name, town["next"].train, window=4, batch_size=50)
    model.window_loss = lambda sequences, samples: sequences
    batches = model.batches(0)
    assert sorted(np.concatenate(batches)) == list(range(len(model.targets)))
    for batch in batches:
        sequences: SequenceBatch = model.loss(batch)
        assert sequences.windows.rows.shape[1] <= 4
        assert sequences.windows.rows.ravel()[sequences.positions].tolist() == model.queries.last[batch].tolist()


def test_geography():
    assert distance_km(48.8566, 2.3522, 51.5074, -0.1278) == pytest.approx(343.6, abs=0.2)  # Paris to London.
    lat, lon = np.array([60.0001, 60.0002, 60.0001, np.nan]), np.array([10.0, 10.0, 10.02, np.nan])
    grid = Grid(lat, lon, side_km=1)
    assert grid.cell(lat, lon).tolist() == [0, 0, 1, 2]
    assert grid.cell(np.array([0.0]), np.array([0.0])).tolist() == [len(grid)]


@pytest.mark.parametrize("largest", [3, 2**62])
def test_stable_order_is_numpys(largest):
    group = np.random.default_rng(0).choice([-1, 0, 2, largest], 200)
    assert stable_order(group).tolist() == np.argsort(group, kind="stable").tolist()
