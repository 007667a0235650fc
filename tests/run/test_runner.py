import platform
import shutil
import subprocess
import sys

import pandas as pd
import pytest

from bench import api
from support import write_model

QUICK = {"epochs": 2}


def test_costs_are_recorded(town_csv):
    result = api.run("lightgcn", dataset=town_csv, tasks="topk", settings=QUICK | {"width": 4}).iloc[0]
    graph = api.data(town_csv)["tasks"]["topk"]["graph"]
    assert (result["epochs"], result["parameters"]) == (2, 4 * (graph["users"] + graph["pois"]))
    assert 0 < result["seconds_per_epoch"] < result["train_seconds"] < result["fit_seconds"]
    assert min(result[["prepare_seconds", "score_seconds", "latency_ms"]]) > 0


@pytest.mark.skipif(sys.platform != "linux", reason="measured on Linux")
def test_peak_memory_is_each_jobs_own(town_csv, tmp_path):
    hungry = write_model(tmp_path, "hungry", fit="np.ones(50_000_000).sum()", body="cost = 0")
    peak = api.run([hungry, write_model(tmp_path, "modest")], dataset=town_csv).set_index("model")["peak_memory_mb"]
    assert peak.index.tolist() == ["hungry", "modest"]
    assert 300 < peak["hungry"] - peak["modest"] < 450


def test_a_job_can_build_a_tree_of_points_with_many_zeros(town_csv, tmp_path):
    points = "np.column_stack([np.arange(35) >= 30, np.arange(35) / 1000])"
    fit = f"from scipy.spatial import KDTree; assert KDTree({points}).query([0.9, 0.0312])[1] == 31"
    assert api.run(write_model(tmp_path, "tree", fit=fit), dataset=town_csv)["reason"].item() == ""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 is slow on them")
def test_a_job_makes_no_denormal_numbers(town_csv, tmp_path):
    fit = "import torch; assert not (torch.full((1 << 20,), 1e-30) * 1e-10).any()"
    assert api.run(write_model(tmp_path, "tiny", fit=fit), dataset=town_csv)["reason"].item() == ""


def test_a_crash_costs_only_its_job_and_is_tried_again(town_csv, tmp_path):
    models = [
        write_model(tmp_path, "killed", fit="os.path.exists('mended') or os.kill(os.getpid(), signal.SIGKILL)"),
        write_model(tmp_path, "raising", fit="raise KeyError('oops')"),
        write_model(tmp_path, "nan", "np.full((len(queries), log.n_pois), np.nan)"),
        write_model(tmp_path, "sound"),
    ]
    results = api.run(models, dataset=town_csv)
    assert results["status"].tolist() == ["failed", "failed", "failed", "ok"]
    for reason, expected in zip(results["reason"], ["SIGKILL", "KeyError: 'oops'", "NaN", ""], strict=True):
        assert expected in reason
    (tmp_path / "mended").touch()
    again = api.run([models[0], models[3]], dataset=town_csv).set_index("model")
    assert (again.loc["killed", "status"], again.loc["sound", "reused"]) == ("ok", True)


def test_the_key_covers_data_protocol_settings_and_seed(town_csv, tmp_path):
    path = shutil.copy(town_csv, tmp_path)

    def reused(**options):
        return api.run("markov", dataset=path, **options)["reused"].tolist()

    first = api.run("markov", dataset=path).iloc[0]
    assert not first["reused"]
    default = {"smoothing": str(first["settings"]["smoothing"])}
    assert reused() == reused(label="again") == reused(settings=default) == [True]
    assert reused(seeds=2) == [True, False]
    for options in ({"settings": {"smoothing": 7}}, {"min_poi_checkins": 3}, {"target_time": True}, {"force": True}):
        assert reused(**options) == [False]
    rows = pd.read_csv(path, dtype=str)
    rows.sample(frac=1, random_state=0).to_csv(path, index=False)
    assert reused() == [True]
    rows.loc[0, "lat"] = "48.5"
    rows.to_csv(path, index=False)
    assert reused() == [False]


def test_topk_and_ctr_share_a_job_and_company_changes_nothing(town_csv):
    alone = api.run("bprmf", dataset=town_csv, tasks="topk", settings=QUICK, seeds=2)
    assert api.run("bprmf", dataset=town_csv, tasks="ctr", settings=QUICK)["reused"].all()
    together = api.run(["lightgcn", "bprmf"], dataset=town_csv, tasks="topk", settings=QUICK, seeds=2, out="other")
    assert together.query("model == 'bprmf'")["ndcg@100"].tolist() == alone["ndcg@100"].tolist()
    assert alone["ndcg@100"].nunique() == 2


def test_a_model_that_needs_coordinates_is_skipped_without_them(town_csv):
    pd.read_csv(town_csv)[["user", "poi", "time"]].to_csv("bare.csv", index=False)
    assert api.run("hgl", dataset="bare.csv")[["status", "reason"]].to_numpy().tolist() == [
        ["skipped", "it needs coordinates."]
    ]


def test_a_script_needs_no_main_guard_and_a_stored_run_imports_no_model(town_csv, tmp_path):
    (tmp_path / "script.py").write_text(
        "import multiprocessing.forkserver as server, sys\nfrom bench import api\n"
        f"api.run('popularity', dataset={str(town_csv)!r}, device='cpu')\n"
        "print('torch' in sys.modules, server._forkserver._forkserver_pid is not None)\n"
    )
    printed = [subprocess.check_output([sys.executable, "script.py"], text=True) for _ in range(2)]
    assert printed == ["False True\n", "False False\n"]
