import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from bench import api
from support import assert_all_end, bench, bench_json, start, wait_until, write_model, write_tunable


def metrics_of(results):
    return {(each["model"], each["task"], each["seed"]): each["metrics"] for each in results}


def test_parallel_jobs_give_the_same_numbers(town_csv):
    words = ("run", "lightgcn", "markov", "--dataset", town_csv, "--seeds", 2, "--set", "epochs=2", "--threads", 1)
    words += ("--device", "cpu")
    alone, together = bench_json(*words, "--out", "alone"), bench_json(*words, "--jobs", 2)
    assert metrics_of(alone) == metrics_of(together)
    assert {each["beside_others"] for each in alone} == {False}
    assert all(each["hardware"].endswith("1 thread") and each["beside_others"] for each in together)
    assert all(each["threads"] == 1 and each["cpu_seconds"] > 0 for each in together)


def test_jobs_that_wait_beside_others_have_their_times_marked(town_csv):
    models = [write_model(".", name, fit="import time; time.sleep(2)") for name in ("one", "other")]
    bench_json("run", *models, "--dataset", town_csv, "--task", "next", "--jobs", 2, "--no-leak-guard")
    assert "timed beside other jobs" in bench("leaderboard").stdout


def test_a_killed_run_leaves_no_worker_and_loses_only_its_jobs_in_flight(town_csv, tmp_path):
    stalls = "os.path.exists('mended') or (open(f'{os.getpid()}.fit', 'w'), time.sleep(600))"
    models = [write_model(tmp_path, name, fit=stalls) for name in ("one", "other")]
    words = ("run", "markov", *models, "--dataset", town_csv, "--jobs", 2)
    process = start(*words)
    wait_until(lambda: len(list(tmp_path.glob("*.fit"))) == 2)
    children = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    process.communicate(timeout=60)
    assert_all_end(children)
    Path("mended").touch()
    assert {each["model"]: each["reused"] for each in bench_json(*words)} == {
        "markov": True,
        "one": False,
        "other": False,
    }


def test_two_runs_share_a_folder(town_csv):
    processes = [start("run", "markov", "ease", "--dataset", town_csv, "--seeds", 3, "--json") for _ in range(2)]
    outputs = [process.communicate(timeout=200) for process in processes]
    assert metrics_of(json.loads(outputs[0][0])) == metrics_of(json.loads(outputs[1][0]))
    assert api.leaderboard()["seeds"].tolist() == [3] * 4


@pytest.fixture
def cluster(tmp_path_factory):
    """A scheduler's address and two workers, each in a folder of its own, as Dask configures them by default."""
    pytest.importorskip("distributed")
    processes = []

    def launch(*words):
        folder = tmp_path_factory.mktemp("dask")
        words = [sys.executable, "-m", "dask", *words, "--host", "127.0.0.1", "--no-dashboard"]
        words += ["--dashboard-address", "127.0.0.1:0"]
        processes.append(subprocess.Popen(words, cwd=folder, start_new_session=True, stderr=subprocess.DEVNULL))
        return folder / "at.json"

    file = launch("scheduler", "--port", "0", "--scheduler-file", "at.json")
    address = json.loads(wait_until(lambda: file.exists() and file.read_text()))["address"]
    for _ in range(2):
        launch("worker", address, "--nthreads", "1")
    import distributed

    with distributed.Client(address) as client:
        client.wait_for_workers(2, timeout=60)
    yield address, processes[1:]
    for process in processes:
        subprocess.run(["kill", "-9", "--", f"-{process.pid}"], check=False, capture_output=True)
        process.wait()


@pytest.mark.full
def test_a_cluster_gives_the_local_numbers_though_a_worker_is_killed(town_csv, tmp_path, cluster):
    address, workers = cluster
    (tmp_path / "helper.py").write_text("POWER = 2\n")
    flag = tmp_path / "stalled"
    stalls = f"os.path.exists('{flag}') or (open('{flag}', 'w').write(str(os.getpid())), time.sleep(600))"
    mine = write_model(tmp_path, "mine", fit=f"import helper; self.counts = self.counts**helper.POWER; {stalls}")
    words = ("run", mine, "lightgcn", "markov", "--dataset", town_csv, "--seeds", 2, "--set", "epochs=2")
    process = start(*words, "--scheduler", address, "--json")
    job = psutil.Process(int(wait_until(lambda: flag.exists() and flag.read_text())))
    (victim,) = (worker for worker in workers if worker.pid in [parent.pid for parent in job.parents()])
    os.kill(victim.pid, 9)
    job.parent().parent().kill()
    printed, messages = process.communicate(timeout=200)
    assert process.returncode == 0, messages
    assert_all_end([job])
    assert metrics_of(json.loads(printed)) == metrics_of(bench_json(*words, "--threads", 1, "--out", "local"))


@pytest.mark.full
def test_a_cluster_gives_the_local_trials_and_a_killed_command_frees_it(town_csv, tmp_path, cluster):
    words = ("tune", write_tunable(tmp_path), "--dataset", town_csv, "--trials", 6)
    remote, local = bench_json(*words, "--scheduler", cluster[0]), bench_json(*words, "--out", "local")
    assert [trial["value"] for trial in remote[0]["history"]] == [trial["value"] for trial in local[0]["history"]]
    flag = tmp_path / "stalled"
    slow = write_model(tmp_path, "slow", fit=f"open('{flag}', 'w').write(str(os.getpid())); time.sleep(600)")
    process = start("run", slow, "--dataset", town_csv, "--scheduler", cluster[0])
    job = psutil.Process(int(wait_until(lambda: flag.exists() and flag.read_text())))
    process.kill()
    process.communicate(timeout=60)
    assert_all_end([job])


def test_an_unreachable_scheduler_is_a_clear_error(town_csv):
    pytest.importorskip("distributed")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        done = bench("run", "markov", "--dataset", town_csv, "--scheduler", address)
    assert (done.returncode, done.stderr.startswith(f"error: No Dask scheduler answers at {address}")) == (2, True)


def test_dask_workers_on_one_host_start_at_different_gpus():
    pytest.importorskip("distributed")
    from bench.run.cluster import first_slot

    threads = {"tcp://10.0.0.1:1": 2, "tcp://10.0.0.1:2": 1, "tcp://10.0.0.1:3": 1, "tcp://10.0.0.2:1": 4}
    assert [first_slot(worker, threads) for worker in threads] == [0, 2, 3, 0]


POOL = (
    "import multiprocessing; self.pool = multiprocessing.Pool(2); "
    "open('pids', 'w').write(' '.join(str(each.pid) for each in self.pool._pool))"
)
SPIN = "import numba; spin = numba.njit(lambda n: sum([np.sin(np.arange(1e5)).sum() for _ in range(n)])); spin(1)"


def processes_in(path):
    return [psutil.Process(int(pid)) for pid in wait_until(lambda: path.exists() and path.read_text()).split()]


@pytest.mark.parametrize("ending", ["pass", "os._exit(3)"])
def test_a_models_own_pool_ends_with_its_job(town_csv, tmp_path, ending):
    model = write_model(tmp_path, "pool", fit=f"{POOL}; time.sleep(1); {ending}")
    process = start("run", model, "--dataset", town_csv)
    pool = processes_in(tmp_path / "pids")
    process.communicate(timeout=100)  # It returns only once nobody holds its output open.
    assert process.returncode == (ending != "pass")
    assert_all_end(pool)


def test_sigterm_ends_a_job_inside_a_compiled_loop(town_csv, tmp_path):
    fit = f"{POOL}; {SPIN}; open('spinning', 'w').write(str(os.getpid())); spin(10**7)"
    process = start("run", write_model(tmp_path, "spinner", fit=fit), "--dataset", town_csv)
    processes_in(tmp_path / "spinning")
    children = psutil.Process(process.pid).children(recursive=True)
    process.terminate()
    process.communicate(timeout=60)
    assert_all_end(children)
