import importlib.util
import os

import pytest

from bench.audit.checks import audit
from support import assert_returns_to_its_best_epoch, bench, bench_json, model_of

HAS_RECBOLE = importlib.util.find_spec("recbole") is not None
needs_recbole = pytest.mark.skipif(not HAS_RECBOLE, reason="needs the recbole extra")


def test_without_recbole_the_message_says_how_to_get_it(town_csv, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['recbole'] = None")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = bench("run", "recbole:BPR", "--dataset", town_csv, "--task", "topk", env=environment)
    assert done.returncode == 1
    assert "pip install --no-deps recbole" in done.stderr
    assert "Traceback" not in done.stderr


@needs_recbole
@pytest.mark.parametrize(
    "name", ["BPR", *(pytest.param(name, marks=pytest.mark.full) for name in ("NeuMF", "SASRec", "MCCLK"))]
)
def test_each_kind_passes_the_audit(name):
    config = {"MAX_ITEM_LIST_LENGTH": 10}
    model = model_of(f"recbole:{name}", learning_rate=0.01, config=config)
    assert [finding for finding in audit(model) if not finding.passed] == []


@needs_recbole
def test_its_ease_ranks_as_ours_does_and_leaves_no_files(town_csv, tmp_path):
    changes = ["--set=l2=20", '--set=config={"reg_weight": 20}', "--set=epochs=1"]
    ours, theirs = bench_json("run", "ease", "recbole:EASE", "--dataset", town_csv, "--task", "topk", *changes)
    assert (theirs["model"], theirs["board"]) == ("recbole:EASE", ours["board"])
    assert theirs["metrics"] == pytest.approx(ours["metrics"], abs=0.01)
    assert [path.name for path in tmp_path.iterdir()] == ["results"]


@needs_recbole
def test_a_graph_model_is_scored_at_its_best_epoch(town):
    assert_returns_to_its_best_epoch("recbole:LightGCN", town["topk"], learning_rate=0.05)


@needs_recbole
def test_an_unknown_name(town_csv):
    done = bench("run", "recbole:Nothing", "--dataset", town_csv, "--task", "topk")
    assert (done.returncode, "RecBole has no model 'Nothing'" in done.stderr) == (1, True)
