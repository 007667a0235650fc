"""`tune --adopt`, and the defaults that ship."""

import json
from pathlib import Path

import pandas as pd
import pytest

from bench import api
from bench.errors import InputError
from bench.registry import registered_models
from bench.registry.defaults import tuned_defaults
from bench.run.shipped import shipped_store
from support import bench, bench_json, write_tunable


@pytest.fixture
def model(tmp_path):
    return write_tunable(tmp_path)


def adopted(model, dataset, trials=4, **options):
    study = api.tune(model, dataset=dataset, trials=trials, adopt=True, out="studies", **options).iloc[0]
    assert study["gain"] > 0 or study["task"] == "topk"
    return study


def test_each_task_gets_its_own_defaults_on_any_data(model, town_csv):
    model.write_text(model.read_text().replace('("next", "topk")', '("topk", "next")'))
    best = adopted(model, town_csv, tasks="next", protocol="published")["best_settings"]
    pd.read_csv(town_csv)[:-1].to_csv("other.csv", index=False)
    for data, trials in ((town_csv, 4), ("other.csv", None)):
        next_poi, new_places = api.run(model, dataset=data).sort_values("task").to_dict("records")
        assert (new_places["settings"], new_places["tuning"]) == ({"x": 0.1, "idle": 0.5}, {})
        assert (next_poi["settings"], next_poi["changed"], next_poi["tuning"].get("trials")) == (best, {}, trials)
    table = " ".join(bench("leaderboard", "--dataset", "town", "--task", "next").stdout.split())
    assert "undertuned" in table
    assert "tuned under the published protocol" in table
    assert bench_json("list", model)["default for next"] == best


def test_set_and_the_paper_preset_win_over_them(model, town_csv):
    best = adopted(model, town_csv)["best_settings"]
    changed, paper = (
        api.run(model, dataset=town_csv, tasks="next", **options).iloc[0]
        for options in ({"settings": {"x": 0.1}}, {"preset": "paper"})
    )
    assert (changed["settings"], changed["changed"]) == (best | {"x": 0.1}, {"x": 0.1})
    assert (paper["settings"], paper["tuning"]) == ({"x": 0.1, "idle": 0.5}, {})
    point = api.sweep(model, {"idle": [0.2, 0.4]}, dataset=town_csv).iloc[0]
    assert point["mrr"] == api.run(model, dataset=town_csv, tasks="next").loc[0, "validation"]["mrr"]


def test_the_study_goes_on_after_adoption_and_a_new_one_starts_from_it(model, town_csv):
    first, continued = (adopted(model, town_csv, trials) for trials in (4, 6))
    assert (continued["history"][:4], continued["default_settings"]) == (first["history"], first["default_settings"])
    assert api.tune(model, dataset=town_csv, trials=1).loc[0, "best_settings"] == continued["best_settings"]


def test_defaults_chosen_on_test_rows_are_refused(model, town_csv):
    adopted(model, town_csv, tasks="topk")
    with pytest.raises(InputError, match="test data here"):
        api.run(model, dataset=town_csv, tasks="topk", protocol="published")


def test_check_notices_new_defaults_and_keeps_tables_of_the_trials(model, town_csv):
    study = adopted(model, town_csv)
    api.run(model, dataset=town_csv, tasks="next", out="studies")
    api.check(baseline="studies", update=True, tables_only=True)
    assert api.check(model, dataset=town_csv, baseline="studies")["passed"].all()
    assert f"{study['best_value']:.4f}" in Path("studies/tuning/README.md").read_text()
    assert f"**{study['best_value']:.4f}**" in Path("studies/tuning/tunable.md").read_text()
    Path("tuned-defaults.json").unlink()
    assert api.check(model, dataset=town_csv, baseline="studies")["status"].iloc[-1] == "dropped"


def test_what_cannot_be_adopted_or_read_is_named(model, town_csv):
    with pytest.raises(InputError, match="takes no --set"):
        adopted(model, town_csv, settings={"x": 0.3})
    adopted(model, town_csv)
    stored = Path("tuned-defaults.json").read_text()
    for text, cause in ((stored.replace('"idle"', '"gone"'), "sets gone"), (json.dumps([1]), "cannot be read")):
        Path("tuned-defaults.json").write_text(text)
        with pytest.raises(InputError, match=cause):
            api.run(model, dataset=town_csv)


def test_options_that_would_be_ignored_are_refused(model):
    with pytest.raises(TypeError, match="seeds"):
        api.tune(model, seeds=3)
    with pytest.raises(TypeError, match="force"):
        api.ablate(model, force=True)


def test_the_shipped_defaults_are_the_best_trials_of_the_shipped_studies():
    studies = {(each.model, each.task): (each.best_settings, each.effort) for each in shipped_store().tunings()}
    defaults = {
        (name, task): (each.settings, each.effort)
        for name, spec in registered_models().items()
        for task, each in tuned_defaults(spec).items()
    }
    assert defaults == studies != {}
