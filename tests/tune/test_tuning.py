import signal
import socket
import subprocess
import sys
import urllib.request
from pathlib import Path

import optuna
import pandas as pd
import psutil
import pytest

from bench import api
from bench.audit.town import planted_town
from bench.errors import InputError
from bench.registry import registered_models
from bench.tune.pruning import Pruning
from bench.tune.space import Space, edges
from support import assert_all_end, bench, bench_json, model_of, start, wait_until, write_tunable

STUDIES = "sqlite:///results/tuning/studies.db"
LOGGED = "open('fits', 'a').write(f'{os.getpid()} {x}\\n')"
STALLS = f"{LOGGED}; Path('fits').read_text().count('\\n') == 4 and time.sleep(600)"


def tuned(model, dataset, trials, **options):
    return api.tune(model, dataset=dataset, trials=trials, **options).iloc[0]


def fits():
    return [line.split() for line in Path("fits").read_text().splitlines()] if Path("fits").exists() else []


def test_tuning_finds_the_planted_optimum_and_run_uses_it(town_csv, tmp_path):
    model = write_tunable(tmp_path, fit=LOGGED)
    study = tuned(model, town_csv, 25)
    assert (study["task"], study["trials"], study["history"][0]["settings"]) == ("next", 25, {"x": 0.1, "idle": 0.5})
    assert study["best_settings"]["x"] == pytest.approx(0.7, abs=0.1)
    assert study["gain"] > 0.1
    assert study["importance"]["x"] > study["importance"]["idle"]
    assert len({process for process, _ in fits()}) == 1
    next_poi, new_places = api.run(model, dataset=town_csv).to_dict("records")
    assert (next_poi["settings"], next_poi["tuning"]["trials"]) == (study["best_settings"], 25)
    assert (next_poi["validation"]["mrr"], new_places["settings"]["x"]) == (study["best_value"], 0.1)
    assert "25 trials" in bench("leaderboard").stdout
    assert api.run(model, dataset=town_csv, tasks="next", untuned=True).loc[0, "settings"]["x"] == 0.1
    assert api.run(model, dataset=town_csv, tasks="next", min_poi_checkins=3).loc[0, "tuning"] == {}


def test_trials_is_a_total_and_a_continued_study_is_the_same_study(town_csv, tmp_path):
    model = write_tunable(tmp_path, fit=LOGGED)
    for trials in (3, 3, 6, 13):
        study = tuned(model, town_csv, trials)
    assert len({x for _, x in fits()}) == len(fits()) == 13
    at_once = tuned(model, town_csv, 13, out="other")
    assert [trial["settings"] for trial in study["history"]] == [trial["settings"] for trial in at_once["history"]]
    assert tuned(model, town_csv, 50, timeout=1e-9)["trials"] == 13


def test_test_targets_have_no_say(town_csv, tmp_path):
    rows, model = pd.read_csv(town_csv), write_tunable(tmp_path)
    late = rows["time"] >= planted_town().log.time[len(rows) * 9 // 10]
    rows.loc[late, "poi"] = rows.loc[late, "poi"].sample(frac=1, random_state=0).to_numpy()
    rows.to_csv("noisy.csv", index=False)
    values = [[trial["value"] for trial in tuned(model, data, 6)["history"]] for data in (town_csv, "noisy.csv")]
    assert values[0] == values[1]
    assert len(set(values[0])) > 3


def test_a_trial_that_diverges_or_is_killed_fails_alone(town_csv, tmp_path):
    fit = f"{LOGGED}; n = Path('fits').read_text().count('\\n'); n == 2 and os.kill(os.getpid(), 9)"
    fit += "; n == 3 and np.ones(2**58); self.noise *= np.nan if n == 4 else 1"
    history = tuned(write_tunable(tmp_path, fit=fit), town_csv, 6)["history"]
    assert [trial["state"] for trial in history] == ["complete", *["failed"] * 3, "complete", "complete"]
    for trial, cause in zip(history[1:], ["out of memory", "MemoryError", "NaN"], strict=False):
        assert cause in trial["reason"]


def test_a_hopeless_model_fails_early_and_one_without_a_space_is_skipped(town_csv, tmp_path):
    done = bench("tune", write_tunable(tmp_path, fit=f"{LOGGED}; 1 / 0"), "popularity", "--dataset", town_csv)
    assert (done.returncode, len(fits())) == (1, 5)
    assert "ZeroDivisionError" in done.stdout
    assert "no settings to search" in done.stdout
    with pytest.raises(InputError, match="Cannot open the studies"):
        api.tune("markov", dataset=town_csv, storage="nowhere")


def test_poor_trials_are_pruned(town_csv, tmp_path):
    model = write_tunable(tmp_path, fit="[context.validate() for _ in range(4)]")
    study = tuned(model, town_csv, 15)
    pruned = [trial["value"] for trial in study["history"] if trial["state"] == "pruned"]
    assert pruned
    assert max(pruned) < study["best_value"]
    pruning = Pruning.after([[1, 3, 2, 2], [2, 2], [0, 1, 5, 0], [1, 1, 1, 9], [4, 0, 0, 0]])
    assert pruning == Pruning([float("-inf"), 2, 3, 4], 9)
    assert [pruning.has_peaked(curve) for curve in ([8, 7, 7], [8, 7, 7, 7], [9, 7, 7, 7])] == [False, True, False]


def test_trials_side_by_side_do_not_depend_on_which_finish_first(town_csv, tmp_path):
    model = write_tunable(tmp_path, fit="time.sleep(np.random.default_rng().random() / 10)")
    one, other = (tuned(model, town_csv, 16, jobs=2, out=out)["history"] for out in "ab")
    assert [trial["settings"] for trial in one] == [trial["settings"] for trial in other]
    assert len(one) == 16


def test_edges_by_hand():
    kinds = optuna.distributions
    ranges = {"a": kinds.FloatDistribution(1e-4, 1, log=True), "b": kinds.IntDistribution(1, 3)}
    ranges["c"] = kinds.CategoricalDistribution(["x", "y"])
    assert edges({"a": 1.2e-4, "b": 3, "c": "x"}, ranges) == {"a": "lower", "b": "upper"}
    assert edges({"a": 1e-2, "b": 2}, ranges) == {}


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_study_loses_only_the_trial_in_flight(town_csv, tmp_path, stop):
    words = ("tune", write_tunable(tmp_path, fit=STALLS), "--dataset", town_csv, "--trials", 6)
    process = start(*words)
    wait_until(lambda: len(fits()) == 4)
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(stop)
    printed, _ = process.communicate(timeout=60)
    assert_all_end(children)
    if stop == signal.SIGINT:
        assert (process.returncode, "3 trials" in printed, "Best: trial" in printed) == (130, True, True)
    (study,) = bench_json(*words)
    assert [(trial["number"], trial["state"]) for trial in study["history"]] == [(n, "complete") for n in range(6)]
    assert (len(fits()), fits()[3][1]) == (7, fits()[4][1])


@pytest.mark.full
def test_two_commands_share_a_folder_and_a_study(town_csv, tmp_path):
    model = write_tunable(tmp_path, fit=LOGGED)
    processes = [start("tune", model, "markov", "--dataset", town_csv, "--trials", 8, "--jobs", 2) for _ in range(2)]
    assert [(process.communicate(timeout=200), process.returncode)[1] for process in processes] == [0, 0]
    assert [study.n_trials for study in optuna.get_all_study_summaries(STUDIES)] == [8, 8]
    assert len(fits()) == 8


def test_every_search_space_draws_settings_that_its_model_accepts():
    for name, spec in registered_models().items():
        space = Space(spec, model_of(name).settings.model_dump(mode="json"), [])
        study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed=0))
        for _ in range(15):
            drawn = space.draw(study.ask())
            assert drawn.keys() <= space.resolve(drawn).keys()
        space.close()


@pytest.mark.full
def test_all_tunes_every_model_that_has_a_search_space(town_csv):
    studies = api.tune(dataset=town_csv, trials=3, settings={"epochs": 1}).set_index("model")
    assert set(studies.query("status != 'ok'").index) == {"popularity", "frequency", "tallrec"}
    assert set(studies.query("status == 'ok'")["completed"]) == {3}


@pytest.mark.full
def test_the_study_opens_in_optuna_dashboard(town_csv, tmp_path):
    name = tuned(write_tunable(tmp_path), town_csv, 3)["study"]
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    server = subprocess.Popen([Path(sys.executable).with_name("optuna-dashboard"), STUDIES, "--port", str(port)])

    def page():
        try:
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            return opener.open(f"http://127.0.0.1:{port}/api/studies/1").read().decode()
        except OSError:
            return None

    try:
        assert name in wait_until(page)
    finally:
        server.kill()
