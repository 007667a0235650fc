"""The counts and scores that the protocols must give on the real NYC data."""

import numpy as np
import pandas as pd
import pytest

from bench.kit.queries import training_queries
from bench.protocol.problem import make_problem
from bench.protocol.registry import choose_protocol
from bench.protocol.rows import TEST
from support import fitted, graded


def frequency_scores(problem):
    metrics = graded(fitted("frequency", problem))["next"].metrics
    return [metrics[name] for name in ("acc@1", "acc@5", "acc@10", "mrr")]


def test_strict(nyc):
    problem = make_problem(nyc, choose_protocol("strict"), "next")
    assert np.bincount(problem.split.part).tolist() == [181_742, 22_718, 22_718]
    assert (problem.train.n_pois, len(problem.test.poi)) == (8212, 22_717)
    assert (problem.test.poi < 8212).mean() == pytest.approx(0.628, abs=5e-4)
    assert frequency_scores(problem) == pytest.approx([0.144, 0.326, 0.399, 0.227], abs=5e-4)
    targets = make_problem(nyc, choose_protocol("strict"), "topk").test.poi
    assert (len(targets), (targets < 8212).sum()) == (7396, 2959)


def test_published(nyc):
    problem = make_problem(nyc, choose_protocol("published"), "next")
    log, train = problem.split.log, problem.train
    assert (len(log), log.opens_trajectory.sum(), train.n_users, train.n_pois) == (104_193, 14_130, 1047, 4980)
    assert [len(training_queries(train)[1]), len(problem.validation.poi), len(problem.test.poi)] == [72_411, 1405, 1350]
    # With 1,350 queries, the order among tied places moves an accuracy by up to a point.
    assert frequency_scores(problem) == pytest.approx([0.247, 0.587, 0.710, 0.396], abs=0.011)
    assert frequency_scores(problem)[-1] == pytest.approx(0.396, abs=5e-4)


def test_the_published_test_part_holds_the_released_file(nyc, real_data):
    released = pd.read_csv(real_data("getnext-nyc/NYC_test.csv"), dtype=str)
    times = [int(time.timestamp()) for time in pd.to_datetime(released["UTC_time"])]
    log, split = nyc.log, make_problem(nyc, choose_protocol("published"), "next").split
    rows = split.dataset_rows[split.rows(TEST)]
    ours = {(log.user_ids[log.user[row]], log.poi_ids[log.poi[row]], log.time[row]) for row in rows}
    found = sum(row in ours for row in zip(released["user_id"], released["POI_id"], times, strict=True))
    assert found / len(released) >= 0.999
