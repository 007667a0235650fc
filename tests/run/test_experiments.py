"""A whole experiment from one file."""

import shutil
from pathlib import Path

import pytest

from bench import api
from bench.errors import InputError
from support import ROOT, bench_json


def test_the_manuals_experiment_gives_what_single_runs_would():
    results = bench_json("run", ROOT / "docs/examples/experiment.toml")
    rows = [("nearby", ""), ("markov", ""), ("markov", "short memory")]
    found = {(each["protocol"], each["negatives"], each["model"], each["label"], each["seed"]) for each in results}
    assert found == {
        (*protocol, *row, seed) for protocol in [("strict", 0), ("loo", 100)] for row in rows for seed in (0, 1)
    }
    single = api.run(
        "markov", dataset="demo", protocol="loo", negatives=100, settings={"half_life_days": 3}, label="short memory"
    )
    assert single["reused"].all()
    assert {each["settings"]["reach_km"] for each in results if each["model"] == "nearby"} == {5}


def test_paths_start_from_the_files_own_folder(town_csv):
    Path("paper").mkdir()
    shutil.copy(town_csv, "paper/visits.csv")
    shutil.copy(ROOT / "docs/examples/last_week.py", "paper")
    Path("paper/all.toml").write_text(
        'datasets = [{path = "visits.csv", timezone = "UTC"}]\nprotocols = ["last_week.py"]\n'
        'models = [{name = "frequency", tasks = ["next"]}, {name = "ease", tasks = ["topk"]}]\n'
    )
    results = api.run("paper/all.toml")
    assert sorted(results[["model", "task", "dataset", "protocol"]].to_numpy().tolist()) == [
        ["ease", "topk", "visits", "last-week"],
        ["frequency", "next", "visits", "last-week"],
    ]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ('model = ["markov"]', {}, "Did you mean 'models'"),
        ('models = [{name = "markov", setings = {}}]', {}, "Did you mean 'settings'"),
        ('models = ["markov"]\nseeds = "three"', {}, "seeds: input should be a valid integer"),
        ("models = [", {}, "is not TOML"),
        ('models = ["markov", {name = "markov", settings = {smoothing = 2}}]', {}, "a label of its own"),
        ('models = ["markov", {name = "ease", settings = {smoothing = 2}}]', {}, "Unknown ease setting"),
        ('models = ["markov"]\nprotocols = ["strict", "given"]', {}, "needs a split"),
        ('models = ["markov"]', {"seeds": 3}, "Give no others beside it"),
        ('models = ["markov"]', {"dataset": "nyc"}, "Give no others beside it"),
    ],
)
def test_a_bad_experiment_is_named_before_anything_is_trained(text, options, message):
    Path("paper.toml").write_text(f'datasets = ["demo"]\n{text}')
    with pytest.raises(InputError, match=message):
        api.run("paper.toml", **options)
    assert not list(Path().glob("results/*/*.npz"))
