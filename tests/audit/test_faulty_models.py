"""Each check must be able to fail."""

import pytest

from bench import api
from bench.audit.checks import audit
from leaky import write_leaky
from support import bench, model_of, write_model

HONEST = "queries.sum_by_poi(queries.history()) + self.counts / 1e4"
TARGET = "np.array([np.append(np.flatnonzero(log.previous == last), last)[0] for last in queries.last])"
OTHERS_LATER = (
    "np.array([np.bincount(log.poi[at:][log.user[at:] != user], minlength=log.n_pois + 1)[:-1]"
    " for at, user in zip(queries.cutoff, queries.user)])"
)
FAULTS = {
    "does not read the target": f"{HONEST} + 9 * np.eye(log.n_pois + 1)[log.poi[{TARGET}], :-1]",
    "does not read other users' later check-ins": f"{HONEST} + {OTHERS_LATER} / 10",
    "does not read the hidden target time": f"{HONEST} + np.outer(log.hour[{TARGET}], self.counts) / 100",
    "does not depend on the batch": f"{HONEST} + ({HONEST}).mean(axis=0)",
}


def failures(path):
    return {finding.check for finding in audit(model_of(path)) if not finding.passed}


@pytest.mark.parametrize("check", FAULTS)
def test_a_leak_is_caught_and_not_taken_for_another(check, tmp_path):
    assert failures(write_model(tmp_path, "faulty", FAULTS[check])) & FAULTS.keys() == {check}


def test_other_faults(tmp_path):
    unseeded = write_model(
        tmp_path, "unseeded", HONEST, fit="self.counts = np.random.default_rng().random(train.n_pois) * 1e4"
    )
    assert failures(unseeded) == {"repeats with its seed, whatever the test rows hold"}
    assert failures(write_model(tmp_path, "blind")) == {"learns a planted pattern"}
    assert failures(write_model(tmp_path, "broken", "1 / 0")) == {"fits, and answers every query"}
    pairs = write_model(
        tmp_path, "pairs", HONEST, body="tasks = ('topk',); score_pairs = lambda self, queries, query, poi: poi"
    )
    assert "scores pairs as it ranks them" in failures(pairs)


def test_the_command_says_what_leaked(tmp_path):
    honest = bench("audit", write_model(tmp_path, "honest", HONEST))
    assert (honest.returncode, "passes all 18 checks" in honest.stdout) == (0, True)
    leaky = bench("audit", write_model(tmp_path, "leaky", FAULTS["does not read the target"]))
    assert leaky.returncode == 1
    assert "when the target's POI was replaced" in leaky.stdout


@pytest.mark.parametrize("name", ["off_by_one", "cached_counts", "cached_in_a_global", "breaks_ties"])
def test_a_mask_a_cache_or_a_tiny_leak_hides_nothing(name, tmp_path):
    assert "passes the leak guard" in set(api.audit(write_leaky(tmp_path, name)).query("not passed")["check"])


def test_a_leak_that_the_town_cannot_show_is_found_on_the_users_data(tmp_path, awkward_csv):
    path = write_leaky(tmp_path, "equal_times")
    assert api.audit(path)["passed"].all()
    failed = api.audit(path, dataset=awkward_csv).query("not passed")["check"]
    assert {"passes the leak guard", "does not read the target"} <= set(failed)


def test_a_traceback_is_shown(tmp_path):
    printed = bench("audit", write_model(tmp_path, "broken", "1 / 0")).stdout
    assert "Traceback" in printed
    assert "broken.py" in printed.partition("Traceback")[2]
