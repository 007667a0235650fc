from types import SimpleNamespace

import pytest

from bench.run import workload
from bench.run.records import Result
from bench.run.workload import Workload

GB = 1 << 30


@pytest.fixture
def job_of(town):
    def make(cost, is_ours=True):
        model = SimpleNamespace(spec=SimpleNamespace(is_ours=is_ours))
        return SimpleNamespace(
            model=model, info=SimpleNamespace(cost=cost, in_all=True), cost=cost, folds=[town["next"]]
        )

    return make


@pytest.mark.parametrize(
    ("costs", "repeats", "free", "expected"),
    [
        ([10] * 20, 1, 100 * GB, 8),
        ([10] * 3, 1, 100 * GB, 3),
        ([100, 1, 1], 1, 100 * GB, 1),
        ([10], 4, 100 * GB, 4),
        ([10] * 20, 1, 5 * GB // 2, 2),
        ([10] * 20, 1, GB // 2, 1),
        ([], 1, 100 * GB, 1),
    ],
)
def test_jobs_fill_the_cores_as_far_as_work_and_memory_go(job_of, monkeypatch, costs, repeats, free, expected):
    monkeypatch.setattr(workload, "free_memory_bytes", lambda: free)
    assert Workload([job_of(cost) for cost in costs], repeats).jobs_at_once(cores=8) == expected


def test_a_users_model_runs_alone(job_of):
    assert Workload([job_of(10), job_of(10), job_of(10, is_ours=False)]).jobs_at_once(cores=8) == 1


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, False),
        ({"cpu_seconds": 60}, True),
        ({"cpu_seconds": 60, "beside_others": False}, False),
        ({"threads": 2}, True),
        ({"threads": None, "cpu_seconds": None}, True),
        ({"device": "cuda"}, True),
    ],
)
def test_a_time_is_trusted_if_the_job_had_a_core_to_itself(fields, expected):
    usual = {"beside_others": True, "threads": 1, "device": "cpu", "fit_seconds": 100, "cpu_seconds": 98}
    assert Result("model", "data", "strict", "next", 0, "ok", **usual | fields).may_be_slowed is expected
