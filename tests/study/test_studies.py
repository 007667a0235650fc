from pathlib import Path

import pytest

from bench import api
from bench.errors import InputError
from bench.registry import find_model, registered_models
from bench.registry.info import describe
from bench.run.request import Request
from bench.run.store import Store
from bench.study.studies import plan_sweep
from support import bench, bench_json, model_of, write_tunable


@pytest.fixture
def model(tmp_path):
    path = write_tunable(tmp_path)
    declared = 'tasks = ("next",)\n    ablations = {"noisy": {"x": 0}, "idle": {"idle": 0}}'
    declared += '\n    sweeps = {"main": {"x": [0.1, 0.7]}}'
    path.write_text(path.read_text().replace('tasks = ("next", "topk")', declared))
    return path


def test_an_ablation_finds_the_part_that_matters_and_stays_off_the_leaderboard(town_csv, model):
    full = api.run(model, dataset=town_csv, settings={"x": 0.7})
    table = api.ablate(model, dataset=town_csv, settings={"x": 0.7}).set_index("variant")
    assert (table.index.tolist(), table["seeds"].tolist()) == (["full", "noisy", "idle"], [3] * 3)
    assert table.loc["full", "mrr"] == full["mrr"].item()
    assert table.loc["noisy", "difference"] == pytest.approx(table.loc["noisy", "mrr"] - table.loc["full", "mrr"])
    assert (table.loc["noisy", "high"] < 0, table.loc["noisy", "p_holm"] < 0.05, table.loc["idle", "p_holm"]) == (
        True,
        True,
        1,
    )
    assert api.leaderboard()[["label", "seeds"]].to_numpy().tolist() == [["", 1]]
    done = bench("ablate", model, "--dataset", town_csv, "--set", "x=0.7", "--format", "latex")
    assert (done.returncode, r"\downarrow" in done.stdout, "Jobs to run: 0" in done.stderr) == (0, True, True)
    assert sorted(path.suffix for path in Path("results/figures").iterdir()) == [".pdf", ".png"]


def test_a_sweep_shows_validation_figures_only(town_csv, model):
    points = bench_json("sweep", model, "main", "idle=0,1", "--dataset", town_csv)
    best = api.run(model, dataset=town_csv, settings={"x": 0.7}).iloc[0]
    assert [each["changes"] for each in points] == [{"x": x, "idle": idle} for x in (0.1, 0.7) for idle in (0, 1)]
    assert points[0]["metrics"]["mrr"] < points[2]["metrics"]["mrr"] == best["validation"]["mrr"]
    done = bench("sweep", model, "x=0.1,0.7", "--dataset", town_csv, "--out", "other")
    assert f"{best['validation']['mrr']:.4f}" in done.stdout
    assert f"{best['mrr']:.4f}" not in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("grid", "message"),
    [("x=1", "one or two settings"), ("y=1,2", "Unknown tunable setting"), ("x=1,big", "x=big"), ("mian", "'main'")],
)
def test_a_bad_sweep_is_refused(town_csv, model, grid, message):
    with pytest.raises(InputError, match=message):
        api.sweep(model, grid, dataset=town_csv)


def test_declared_studies_are_valid():
    counts = {}
    for name in registered_models():
        variants = describe(find_model(name), "default", {}).ablations.values()
        counts[name] = len({model_of(name, **changes).settings for changes in variants} - {model_of(name).settings})
    assert {name: count for name, count in counts.items() if count} == {"s2dcrec": 6, "hgl": 2, "haunt": 11}
    request, names = Request(models=["s2dcrec"]), describe(find_model("s2dcrec"), "default", {}).sweeps
    points = [len(plan_sweep(request, Store("results"), [name])[0].variants) for name in names]
    assert points == [6, 4, 4, 4, 10, 3, 3]
