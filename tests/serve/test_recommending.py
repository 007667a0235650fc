import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bench import api
from bench.audit.town import planted_town
from bench.errors import InputError
from bench.evaluate.scoring import score_matrix
from bench.kit import Queries
from bench.kit.geo import distance_km
from bench.protocol.numbering import whole_log
from bench.protocol.registry import choose_protocol
from bench.registry import find_model, registered_models
from bench.serve.saved import Recipe, Saved
from bench.serve.state import context_for, restore, state_of
from support import bench, bench_json, model_of, write_model

AWKWARD = ["=1+1", "<script>", "[red]", "a|b_%"]
IDS = ["007", "7", "NA", "12345678901234567890"]


@pytest.fixture(scope="module")
def visits(town_csv):
    """The town, with a much visited home, a place that only user 0 goes to, and awkward ids and names."""
    rows = pd.read_csv(town_csv, dtype={"user": str, "poi": str})
    rows["poi"] = "p" + rows["poi"]
    rows.loc[rows["poi"] == "p20", "category"] = "Home (private)"
    rows.loc[rows.index[rows["user"] == "0"][-8:], "poi"] = "lonely"
    rows["venue_name"] = rows["poi"].map({f"p{at}": name for at, name in enumerate(AWKWARD)})
    return rows.replace({"poi": {f"p{at}": name for at, name in enumerate(IDS)}})


@pytest.fixture(scope="module")
def saved(visits, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fit")
    visits.to_csv(folder / "visits.csv", index=False)
    words = ("fit", "haunt", "--dataset", "visits.csv", "--to", "saved", "--set", "epochs=4", "--set", "batch_size=64")
    assert bench_json(*words, cwd=folder)["checkins"] == len(visits)
    (folder / "visits.csv").unlink()
    return folder / "saved"


@pytest.mark.parametrize("task", ["next", "topk"])
@pytest.mark.parametrize("name", registered_models())
def test_every_model_scores_the_same_once_restored(name, task, request):
    settings = {"epochs": 3} if "epochs" in type(model_of(name).settings).model_fields else {}
    if name == "tallrec":
        settings |= {"backbone": request.getfixturevalue("tiny_language_model"), "examples": 8}
    log, _ = whole_log(planted_town(), choose_protocol(min_poi_checkins=2))
    recipe, model, again = (
        Recipe(name, task, settings, False, 2, [], {}, 1),
        *(model_of(name, **settings) for _ in "ab"),
    )
    model.fit(log, context := context_for(model, log, recipe))
    state, queries = state_of(model, log), Queries.after(log, np.arange(3))
    assert state.tree is not None
    assert context.best_epoch in (None, 1)
    restore(again, replace(state, tree=json.loads(json.dumps(state.tree))), log, recipe)
    np.testing.assert_allclose(score_matrix(again, queries), score_matrix(model, queries), atol=1e-5)


def test_a_list_is_in_the_users_own_ids_with_the_data_gone(saved, visits):
    listed = pd.DataFrame(bench_json("recommend", saved, "--user", 6, "--top", 1000))
    assert listed["poi"].tolist() == api.load(saved).recommend(6, top=1000)["poi"].tolist()
    assert set(IDS) < set(listed["poi"]) < set(visits["poi"])
    assert listed["rank"].tolist() == list(range(1, listed["poi"].nunique() + 1))
    own = visits.query("user == '6'")
    assert listed["visited"].tolist() == listed["poi"].isin(own["poi"]).tolist()
    assert listed["visited"][:5].all()
    assert listed.set_index("poi").loc["007", "name"] == "=1+1"
    assert listed["reason"].all()


def test_nobody_is_sent_to_someone_elses_home(saved, visits):
    recommender = api.load(saved)
    for options in ({}, {"new_only": True}, {"category": "home (private)"}):
        listed = recommender.recommend([*recommender.users, "stranger"], top=1000, **options)
        for poi in ("p20", "lonely"):
            visitors = set(visits.loc[visits["poi"] == poi, "user"])
            assert set(listed.loc[listed["poi"] == poi, "user"]) <= visitors
            assert options or set(listed.loc[listed["poi"] == poi, "user"]) == visitors


def test_filters(saved, visits):
    recommender, here = api.load(saved), (48.05, 11.0)
    places = visits.groupby("poi")[["lat", "lon"]].median()
    everything = recommender.recommend("6", at=here, top=1000)
    km = distance_km(*here, *places.loc[everything["poi"]].to_numpy().T)
    np.testing.assert_allclose(everything["km"], km)
    for options, kept in (
        ({"within": "500m"}, km <= 0.5),
        ({"category": ["CAFE", "gym"]}, everything["category"].isin(["Cafe", "Bakery|Cafe", "Gym"])),
        ({"new_only": True}, ~everything["visited"]),
    ):
        assert 3 < kept.sum() < len(kept)
        assert (
            recommender.recommend("6", at=here, top=3, **options)["poi"].tolist()
            == everything["poi"][kept][:3].tolist()
        )
    for content in (
        f"{everything['poi'][0]}\n{everything['poi'][1]}\n",
        f"why,venue_id\nx,{everything['poi'][0]}\ny,{everything['poi'][1]}",
    ):
        Path("closed.txt").write_text(content)
        assert api.load(saved, exclude="closed.txt").recommend("6", at=here)["poi"][0] == everything["poi"][2]
    for options in ({"within": "2"}, {"at": (139.7, 35.7)}, {"time": "noon"}, {"category": "Caffe"}, {"top": 0}):
        with pytest.raises(InputError):
            recommender.recommend("6", **options)


def test_place_time_and_new_checkins_change_the_scores(saved, visits):
    recommender = api.load(saved)
    usual = recommender.recommend("6", top=1000)
    for options in ({"at": (48.1, 11.08)}, {"time": "2024-01-05 09:00"}):
        assert not np.allclose(recommender.recommend("6", top=1000, **options)["score"], usual["score"])
    later = pd.DataFrame({"user": ["6", "new"] * 6, "poi": "p100", "time": visits["time"].max() + 3600 * np.arange(12)})
    listed = api.load(saved, since=later).recommend(["6", "new"], top=20)
    assert (listed["poi"].tolist().count("p100"), listed["fallback"].any()) == (2, False)
    assert "p100" not in usual["poi"][:20].tolist()
    log = api.load(saved, since=later)._history.visits
    assert set(log.local_time - log.time) == {3600}
    pd.testing.assert_frame_equal(api.load(saved, since=visits).recommend("6", top=1000), usual)


def test_an_unknown_user_gets_a_stated_fallback(saved, visits):
    done = bench("recommend", saved, "--user", "nobody", "--json")
    visitors = visits.groupby("poi")["user"].nunique().drop("p20")
    assert all(each["fallback"] for each in json.loads(done.stdout))
    assert [visitors[each["poi"]] for each in json.loads(done.stdout)] == visitors.nlargest(10).tolist()
    assert "nobody has no check-ins" in done.stderr


def test_names_stay_text_in_every_output(saved):
    printed = bench("recommend", saved, "--user", 6, "--top", 1000).stdout
    assert all(name in printed for name in AWKWARD)
    assert bench("recommend", saved, "--all-users", "--top", 1000, "--to", "all.csv").returncode == 0
    table = pd.read_csv("all.csv", dtype=str, keep_default_na=False)
    assert (set(table["name"]), table["user"].nunique()) == ({"", "'=1+1", *AWKWARD[1:]}, 74)
    assert set(IDS) < set(table["poi"])


def test_a_nightly_refit_keeps_the_recipe_and_a_failed_one_keeps_the_model(town_csv):
    rows = pd.read_csv(town_csv).rename(columns={"poi": "store_no"})
    options = {
        "task": "topk",
        "settings": {"width": 8, "epochs": 30, "patience": 2, "validate_every": 1},
        "columns": {"poi": "store_no"},
    }
    first = api.fit("lightgcn", dataset=rows[:-400], to="saved", private="gym", **options)
    assert first["curve"].index(max(first["curve"])) < first["epochs"] <= len(first["curve"])
    second = api.fit(dataset=rows, settings_from="saved")
    assert [second[name] for name in ("epochs", "settings", "checkins")] == [
        first["epochs"],
        first["settings"],
        len(rows),
    ]
    before = api.load("saved").recommend_all(top=50)
    assert not before["visited"].any()
    assert "Gym" not in set(before["category"])
    for broken in ({"dataset": rows[:5]}, {}, {"dataset": rows, "task": "next"}):
        with pytest.raises(InputError):
            api.fit(settings_from="saved", **broken)
    pd.testing.assert_frame_equal(api.load("saved").recommend_all(top=50), before)


def test_a_folder_runs_no_code_unless_its_model_is_named(town_csv, tmp_path):
    model = write_model(tmp_path, "mine", fit="self.opaque = lambda: 0")
    assert api.fit(model, dataset=town_csv, to="saved")["refits_on_load"]
    assert len(bench_json("recommend", "saved", "--user", 1, "--model", model)) == 10
    saved = Saved.read(Path("saved"))
    for name in (str(model), "recbole:BPR"):
        replace(saved, recipe=replace(saved.recipe, model=name)).write(Path("saved"))
        with pytest.raises(InputError, match="not a registered one"):
            api.load("saved")
    np.savez("saved/model.npz", json=np.array([find_model], object))
    with pytest.raises(InputError, match="damaged"):
        api.load("saved")


def test_a_model_told_the_time_needs_it(town_csv):
    api.fit("haunt", dataset=town_csv, to="saved", target_time=True, settings={"epochs": 1})
    assert len(api.load("saved").recommend(1, time="2024-01-05T09:00+01:00")) == 10
    with pytest.raises(InputError, match="needs --time"):
        api.load("saved").recommend(1)


def test_a_job_that_cannot_fit_in_memory_is_refused(town_csv):
    (reason,) = api.run("bprmf", dataset=town_csv, tasks="topk", settings={"width": 10**10})["reason"]
    assert "GB of memory" in reason
    assert "--min-poi-checkins" in reason
