"""Our baselines against RecBole's at equal settings, on NYC's validation data. `-s` shows the figures.

tox -e full -- -n 0 -s tests/baselines/test_recbole_parity.py
"""

import numpy as np
import pytest

from bench.protocol.problem import make_problem
from bench.protocol.registry import choose_protocol
from benchmarks.peers import PAIRS, SHARED
from support import fitted

pytest.importorskip("recbole")

SEEDS = 3


def validation_scores(name, problem, seeds, **settings):
    runs = (fitted(name, problem, seed, **settings).measure(problem.validation) for seed in range(seeds))
    scores = np.array([metrics[problem.task.primary] for metrics in runs])
    print(f"\n{name}: {problem.task.primary} {scores.mean():.4f}, seeds {scores.round(4)}")
    return scores


@pytest.mark.full
@pytest.mark.parametrize("ours", ["bprmf", "lightgcn", "ncf", "fpmc"])
def test_within_seed_noise_or_better(nyc, ours):
    theirs, task, epochs, settings, config = PAIRS[ours]
    problem, shared = make_problem(nyc, choose_protocol(), task), SHARED | {"epochs": epochs, "validate_every": epochs}
    mine = validation_scores(ours, problem, SEEDS, **shared, **settings)
    peer = validation_scores(f"recbole:{theirs}", problem, SEEDS, **shared, config=config)
    standard_error = np.sqrt((mine.var(ddof=1) + peer.var(ddof=1)) / SEEDS)
    assert mine.mean() >= peer.mean() - 2.78 * standard_error  # Student's t at 95%, with 4 degrees of freedom.


@pytest.mark.full
def test_ease(nyc):
    problem = make_problem(nyc, choose_protocol(), "topk")
    peer = validation_scores("recbole:EASE", problem, 1, epochs=1, config={"reg_weight": 100})
    assert validation_scores("ease", problem, 1, l2=100) == pytest.approx(peer, abs=1e-3)
