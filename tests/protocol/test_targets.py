import numpy as np
from scipy import sparse, stats

from bench.kit import Catalogue
from bench.protocol.pairs import draw_pairs
from bench.protocol.problem import make_problem
from bench.protocol.registry import choose_protocol
from support import dataset_of

# Sixteen training rows, then two of validation and two of test.
VISITS = [("a", "x")] * 8 + [("b", "y")] * 4 + [("b", "z")] * 4 + [("a", "y"), ("c", "x"), ("a", "z"), ("a", "far")]


def problem_for(task, target_time=False):
    rows = [(user, poi, 10 * time) for time, (user, poi) in enumerate(VISITS)]
    return make_problem(dataset_of(rows), choose_protocol("strict", 1, target_time), task)


def test_next_cuts_off_at_the_users_last_checkin():
    problem = problem_for("next")
    validation, test = problem.validation.queries, problem.test.queries
    assert (validation.last.tolist(), validation.cutoff.tolist(), len(validation.log)) == ([7], [8], 18)
    assert (test.last.tolist(), test.cutoff.tolist(), test.target_time) == ([16, 18], [17, 19], None)
    assert problem.test.poi.tolist() == [problem.train.poi[12], problem.train.n_pois]


def test_target_time_moves_the_cut_off_to_just_before_it():
    queries = problem_for("next", target_time=True).test.queries
    assert (queries.cutoff.tolist(), queries.target_time.tolist()) == ([18, 19], [180, 190])


def test_topk_masks_earlier_places_and_sees_training_rows_alone():
    problem = problem_for("topk")
    x, y, z = problem.train.poi[[0, 8, 12]]
    assert problem.validation.queries.last.tolist() == [7, -1]
    assert problem.validation.poi.tolist() == [y, x]
    assert problem.test.queries.log is problem.train
    assert problem.test.poi.tolist() == [z, problem.train.n_pois]
    assert set(problem.test.masked.indices) == {x, y}
    assert len(problem.test.pairs.query) == 0  # The user has by then been everywhere.


def test_negatives_are_unvisited_near_and_alike(town):
    problem = town["topk"]
    log, pairs, catalogue = problem.split.log, problem.test.pairs, problem.train.catalogue
    assert len(pairs.query) == (problem.test.poi < log.n_pois).sum()
    for user, (positive, uniform, nearby, alike) in zip(problem.test.queries.user[pairs.query], pairs.poi, strict=True):
        assert not {uniform, nearby, alike} & set(log.poi[log.user == user])
        distances = np.linalg.norm(catalogue.points - catalogue.points[positive], axis=1)
        assert (distances < distances[nearby]).sum() <= 50
        names = [catalogue.category_names[catalogue.category[poi]].split("|") for poi in (positive, alike)]
        assert set(names[0]) & set(names[1])


def test_uniform_negatives_are_uniform():
    users, nowhere = np.arange(3000), np.full(10, np.nan)
    visited = sparse.csr_array(np.tile(np.isin(np.arange(10), [0, 3, 4, 9]), (len(users), 1)))
    pairs = draw_pairs(
        Catalogue(nowhere, nowhere, np.zeros(10, int), ()), users, users, np.full(len(users), 3), visited
    )
    drawn, counts = np.unique(pairs.poi[:, 1], return_counts=True)
    assert drawn.tolist() == [1, 2, 5, 6, 7, 8]
    assert stats.chisquare(counts).pvalue > 0.01
    assert (pairs.poi[:, 2:] == -1).all()
