import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from bench import api
from bench.errors import InputError
from bench.registry import find_model
from support import ROOT, bench, write_model

from .city import NEW_YORK, START, city, joined, visits_to

pytestmark = pytest.mark.usefixtures("in_process")


def lists(folder="saved", **options):
    return api.load(folder, **options).recommend_all(top=5)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda rows: rows[-300:],
        lambda rows: rows.assign(user="x" + rows["user"]),
        lambda rows: rows.assign(poi="x" + rows["poi"]),
        lambda rows: rows[rows["time"] < START + pd.Timedelta(days=50)],
    ],
)
def test_an_export_that_has_lost_much_is_refused_unless_forced(spoil):
    api.fit("markov", dataset=city(), to="saved")
    before = lists()
    with pytest.raises(InputError, match="--force"):
        api.fit(settings_from="saved", dataset=spoil(city()))
    pd.testing.assert_frame_equal(lists(), before)
    api.fit(settings_from="saved", dataset=spoil(city()), force=True)
    assert not lists().equals(before)
    pd.testing.assert_frame_equal(lists("saved/previous"), before)


def test_a_refit_shows_no_old_score():
    city().to_csv("visits.csv", index=False)
    assert api.fit("markov", dataset="visits.csv", to="saved")["validation"]["mrr"] > 0
    printed = bench("fit", "--settings-from", "saved", "--dataset", "visits.csv").stdout
    assert "has no score" in printed
    assert "validation mrr" not in printed


def test_a_bad_review_is_no_liking():
    rows = city().assign(rating=5)
    reviews = visits_to("awful", {f"u{each}": 2 for each in range(40)}, "Bar", rating=1)
    mixed = visits_to("p0", {"u0": 1}, "Café", first_day=70, rating=2)
    summary = api.fit("popularity", dataset=joined(rows, reviews, mixed), to="saved", task="next")
    assert (summary["bad_reviews"], summary["min_rating"]) == (81, 3)
    listed = api.load("saved").recommend(["u0", "u1", "stranger"], top=1000)
    assert "awful" not in set(listed["poi"])
    assert set(listed.loc[listed["poi"] == "p0", "user"]) == {"u1", "stranger"}
    api.fit("popularity", dataset=joined(rows, reviews), to="other", min_rating=1)
    assert api.load("other").recommend("stranger")["poi"][0] == "awful"


def test_slips_in_an_export_change_nothing_or_are_named(caplog):
    rows = city().assign(user=lambda rows: rows["user"].str[1:])
    api.fit("markov", dataset=rows, to="saved")
    before = lists()
    floats = rows.assign(user=rows["user"].where(rows.index % 2 == 0, rows["user"] + ".0"))
    for export in (floats, joined(rows, rows[:1].assign(time=pd.Timestamp("2099-01-01")))):
        api.fit("markov", dataset=export, to="saved")
        pd.testing.assert_frame_equal(lists(), before)
    assert "dated in the future" in caplog.text
    with pytest.raises(InputError, match="several cities"):
        api.fit("markov", dataset=joined(city(), city(NEW_YORK, seed=1)), to="other")


def test_a_users_changed_model_is_fitted_again_and_says_so(tmp_path, caplog):
    city().to_csv("visits.csv", index=False)
    model = write_model(tmp_path, "mine")
    assert bench("fit", model, "--dataset", "visits.csv", "--to", "saved").returncode == 0
    asked = ("recommend", "saved", "--user", "u1", "--model", model, "--json")
    before = bench(*asked)
    write_model(tmp_path, "mine", fit="self.counts = -self.counts")
    after = bench(*asked)
    assert ("fitted again" in before.stderr, "fitted again" in after.stderr) == (False, True)
    assert json.loads(after.stdout)[0]["score"] < 0 < json.loads(before.stdout)[0]["score"]


def test_our_model_is_fitted_again_if_its_scores_or_version_change(monkeypatch, caplog):
    api.fit("markov", dataset=city(), to="saved")
    before, markov = lists(), find_model("markov").load()
    assert "fitted again" not in caplog.text
    with monkeypatch.context() as changed:
        changed.setattr(markov, "score", lambda self, queries, score=markov.score: 2 * score(self, queries))
        assert lists()["poi"].equals(before["poi"])
    assert "fitted again" in caplog.text
    caplog.clear()
    monkeypatch.setattr("bench.serve.loading.code_of", lambda *_: "a later version")
    pd.testing.assert_frame_equal(lists(), before)
    assert "fitted again" in caplog.text


@pytest.mark.parametrize("name", ["haunt", "lightgcn", "markov"])
@pytest.mark.parametrize("version", [1, 2])
def test_a_released_format_opens(version, name, caplog):
    folder = shutil.copytree(ROOT / f"tests/serve/format-{version}" / name, "saved")
    expected = json.loads(Path(folder, "expected.json").read_text())
    listed = api.load(folder).recommend("6", top=1000)
    scores = listed.set_index("poi")["score"]
    if name == "markov" or "fitted again" not in caplog.text:
        # Since format 1, the place of the last check-in gives way.
        assert sum(scores[poi] != pytest.approx(score, abs=1e-2) for poi, score in expected.items()) <= (version == 1)
    else:
        assert len(set(listed["poi"][:15]) & set(expected)) >= 3
    if version == 1:
        assert "fitted again" in caplog.text
        api.fit(settings_from=folder)
        caplog.clear()
        assert api.load(folder).recommend("6")["poi"].isin(listed["poi"]).all()
        assert "fitted again" not in caplog.text
