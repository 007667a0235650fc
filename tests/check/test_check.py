"""`check` on a user's model and data, and on the shipped leaderboards."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bench import api
from bench.evaluate import Ranks
from bench.protocol import TEST, VALIDATION
from bench.protocol.builtin import strict
from bench.registry import registered_models
from bench.run.shipped import shipped_store
from support import DAY, ROOT, bench, bench_json, write_model, write_tunable

MODEL = """
from torch import nn

from bench.kit.bpr import bpr_loss
from bench.kit.layers import xavier_table
from bench.kit.pairwise import PairwiseModel
from bench.kit.training import TrainingSettings


class Quick(TrainingSettings):
    epochs: int = 30
    validate_every: int = 30
    learning_rate: float = 0.03


class Table(nn.Module):
    def __init__(self, train):
        super().__init__()
        self.table = xavier_table(train.n_users, train.n_pois, width=16)

    def forward(self):
        return self.table


class Mine(PairwiseModel):
    settings: Quick
    tasks = ("next",)

    def build_network(self, train, context):
        return Table(train)

    def loss(self, batch):
        return +bpr_loss(self.network(), batch)
"""


@pytest.fixture(scope="module")
def stored(tmp_path_factory, town_csv):
    folder = tmp_path_factory.mktemp("stored")
    (folder / "mine.py").write_text(MODEL)
    shutil.copy(town_csv, folder / "visits.csv")
    done = bench(
        "check", "mine.py", "markov", "ease", "--dataset", "visits.csv", "--baseline", "kept", "--update", cwd=folder
    )
    assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture
def check(stored, tmp_path):
    shutil.copytree(stored, tmp_path, dirs_exist_ok=True)
    return lambda *models, **options: api.check(models, **{"dataset": "visits.csv", "baseline": "kept"} | options)


def failures(found):
    return set(found.loc[~found["passed"], ["kind", "status"]].itertuples(index=False, name=None))


def edit(path, old, new):
    text = Path(path).read_text(encoding="utf-8")
    assert old in text
    Path(path).write_text(text.replace(old, new, 1), encoding="utf-8")


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_unchanged_code_passes_and_nothing_is_written(check):
    before = contents("kept")
    found = bench_json("check", "mine.py", "markov", "--dataset", "visits.csv", "--baseline", "kept")
    assert {each["status"] for each in found} == {"same"}
    assert [each["subject"] for each in found if each["kind"] == "model"] == ["markov", "mine"]
    assert contents("kept") == before
    assert not Path("results").exists()


def test_a_loss_with_the_wrong_sign_fails_until_it_is_stored(check):
    edit("mine.py", "+bpr_loss", "-bpr_loss")
    done = bench("check", "mine.py", "--dataset", "visits.csv", "--baseline", "kept")
    assert done.returncode == 1
    assert "dropped" in done.stdout
    check("mine.py", update=True, seeds=2)
    assert not failures(check("mine.py"))
    assert len(list(Path("kept").glob("*/mine.*.npz"))) == 2


def test_other_random_numbers_are_within_noise(check):
    edit("mine.py", "        return Table(train)", "        Table(train)\n        return Table(train)")
    assert check("mine.py").query("kind == 'model'")["status"].tolist() == ["within noise"]


def test_a_leak_fails_and_so_does_a_gain_too_large_to_believe(check):
    check(write_model(".", "leaky"), update=True)
    peeking = "np.eye(log.n_pois + 1)[log.poi[log.timelines.values[log.timeline_position[queries.last] + 1]], :-1]"
    assert failures(check(write_model(".", "leaky", peeking))) == {("model", "failed")}
    assert failures(check(write_model(".", "leaky", "queries.sum_by_poi(queries.history())"))) == {
        ("model", "too good")
    }


@pytest.mark.parametrize("part", [VALIDATION, TEST])
def test_a_cut_that_moved_by_a_day_fails(check, monkeypatch, part):
    cut = strict.cut_by_time

    def later(time, starts):
        parts = cut(time, starts)
        parts[(parts == part) & (time < time[parts == part][0] + DAY)] -= 1
        return parts

    monkeypatch.setattr(strict, "cut_by_time", later)
    assert failures(check("markov")) == {("split", "differs")}
    check(update=True)
    assert not failures(check("markov").query("subject == 'markov'"))


def test_a_changed_metric_fails(check, monkeypatch):
    within = Ranks.within
    monkeypatch.setattr(Ranks, "within", lambda ranks, cutoff: within(ranks, 4 if cutoff == 5 else cutoff))
    found = check(tables_only=True)
    assert found.query("kind == 'metrics' and not passed")["metric"].tolist() == ["acc@5", "hr@5"]


def test_a_table_edited_by_hand_fails_until_it_is_written_again(check):
    edit("kept/visits.md", "**0.", "**1.")
    (detail,) = check(tables_only=True).query("not passed")["detail"]
    assert "**1." in detail
    assert not failures(check(tables_only=True, update=True))


def test_a_study_gets_a_table_and_is_held_to_it(check):
    points = api.sweep("markov", {"smoothing": [1, 30]}, dataset="visits.csv", out="kept")
    assert failures(check(tables_only=True)) == {("table", "differs")}
    assert not failures(check(tables_only=True, update=True))
    edit("kept/studies/markov.md", f"{points['mrr'][0]:.4f}", "0.9999")
    assert failures(check(tables_only=True)) == {("table", "differs")}


def test_a_lost_result_fails(check):
    next(Path("kept").glob("*/mine.*.npz")).unlink()
    assert failures(check(tables_only=True)) == {("table", "differs")}


def test_a_stored_path_runs_no_file(check):
    Path("mine.py").write_text("raise SystemExit")
    found = check().query("kind == 'model'")
    assert set(found.query("subject == 'mine'")["status"]) == {"not checked"}
    assert set(found.query("subject != 'mine'")["status"]) == {"same"}


def test_a_model_that_fails_keeps_its_row(check):
    before = contents("kept")
    edit("mine.py", "+bpr_loss", "float('nan') * bpr_loss")
    assert failures(check("mine.py")) == failures(check("mine.py", update=True)) == {("model", "failed")}
    assert contents("kept") == before


def test_local_tuning_is_ignored_and_stored_changes_are_kept(check):
    path = write_tunable(".")
    check(path, update=True, tasks="next", settings={"idle": 0.9}, label="idle")
    assert api.tune(path, dataset="visits.csv", trials=4)["gain"][0] > 0
    assert check(path).query("kind == 'model'")[["subject", "status"]].to_numpy().tolist() == [
        ["tunable (idle)", "same"]
    ]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("markov --dataset other/visits.csv --baseline kept", "differs from that of its boards"),
        ("frequency --dataset visits.csv --baseline kept", "no row of frequency"),
        ("--baseline kept", "no board of 'demo'"),
        ("--dataset visits.csv --baseline empty", "no baseline in empty"),
        ("markov --dataset visits.csv --baseline kept --set smoothing=1", "settings from the stored rows"),
    ],
)
def test_nothing_to_compare(check, words, message):
    Path("other").mkdir()
    pd.read_csv("visits.csv")[:-1].to_csv("other/visits.csv", index=False)
    done = bench("check", *words.split())
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr


def test_the_shipped_tables_follow_from_their_ranks_and_demo_has_every_model():
    assert set(api.check(tables_only=True)["status"]) == {"same"}
    rows = api.leaderboard(dataset="demo", out=shipped_store().root)
    assert set(rows["model"]) == {name for name, spec in registered_models().items() if spec.load().in_all}
    assert set(rows["seeds"]) == {3}


def test_a_researcher_runs_one_model_and_gets_the_whole_table():
    done = bench("run", ROOT / "docs/examples/nearby.py", "markov", "--set", "smoothing=9", "--dataset", "demo")
    assert "leaderboard --shipped" in done.stderr
    assert set(api.leaderboard()["model"]) == {"nearby", "markov"}
    rows = api.leaderboard(shipped=True).set_index("model")
    assert set(rows["task"]) == {"next"}
    assert set(rows.index[~rows["shipped"]]) == {"nearby", "markov"}
    assert (rows.loc["markov", "seeds"], rows.loc["haunt", "seeds"]) == (1, 3)
    overall = api.compare("nearby", "haunt", shipped=True).iloc[0]
    assert np.isclose(overall["difference"], rows.loc["nearby", "mrr"] - rows.loc["haunt", "mrr"])


def test_shipped_rows_join_no_other_queries(town_csv):
    api.run("markov", dataset=town_csv)
    assert api.leaderboard(shipped=True)["model"].tolist() == ["markov"]


def test_the_report_needs_no_results_of_ones_own():
    page = api.report(shipped=True, dataset="demo", tasks="next")["page"].read_text(encoding="utf-8")
    assert "Inside hgl" in page
    assert "ship with poimark" in page
