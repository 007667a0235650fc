import os
import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bench import api
from bench.errors import InputError
from bench.serve.privacy import Held, held_by_visits
from bench.serve.saved import Saved
from support import bench

from .city import BERLIN, city, joined, visits_to

pytestmark = pytest.mark.usefixtures("in_process")
COUPLE = {"u1": 20, "u2": 18}
CROWD = {f"u{each}": 2 for each in range(10, 20)}
HOMES = {"zuhause", "blank", "shared", "english"}


def with_homes():
    return joined(
        city(),
        visits_to("zuhause", COUPLE, "Zuhause"),
        visits_to("blank", COUPLE | {"u3": 1, "u4": 1, "u5": 1}),
        visits_to("shared", dict.fromkeys(["u1", "u2", "u3", "u4", "u5"], 20) | {"u6": 1}, "自宅"),
        visits_to("english", CROWD, "Home (private)"),
    )


def given_to(user, folder="saved", **options):
    return set(api.load(folder).recommend(user, top=1000, **options)["poi"])


@pytest.mark.parametrize(
    ("checkins", "expected"),
    [
        ([1] * 4, Held.FEW_VISITORS),
        ([1] * 5, Held.NOT),
        ([4, 1, 1, 1, 1], Held.NOT),
        ([5, 1, 1, 1, 1], Held.HOUSEHOLD),
        ([20, 18, 1, 1, 1], Held.HOUSEHOLD),
        ([20, 18, *[1] * 13], Held.NOT),
        ([20] * 5, Held.HOUSEHOLD),
        ([20] * 6, Held.NOT),
    ],
)
def test_what_the_visits_say_of_a_place(checkins, expected):
    user = np.repeat(np.arange(len(checkins)), checkins)
    assert held_by_visits(user, np.zeros_like(user), 1)[0] == expected


def test_homes_go_to_their_visitors_alone_and_fit_says_why():
    with_homes().to_csv("visits.csv", index=False)
    printed = bench("fit", "markov", "--dataset", "visits.csv", "--to", "saved").stdout
    assert "3 are, or were, mostly one household's" in printed
    assert "1 have, or had, a private category" in printed
    assert not HOMES & (given_to("u30") | given_to("stranger", at=BERLIN))
    assert HOMES & given_to("u1") == HOMES - {"english"}


def test_no_home_in_new_york_is_released_without_categories(nyc):
    log = nyc.log
    is_home = np.array(log.category_names)[log.category] == "Home (private)"
    homes = np.unique(log.poi[is_home])
    assert len(homes) > 1200
    assert held_by_visits(log.user, log.poi, len(log.poi_ids))[homes].all()


def test_a_refit_keeps_what_it_knew_of_places():
    rows = with_homes()
    places = rows.drop_duplicates("poi").drop(columns=["user", "time"])
    api.fit("markov", dataset=rows[["user", "poi", "time"]], pois=places, to="saved")
    before = api.load("saved").recommend("u30", top=1000)
    for export in (
        rows[["user", "poi", "time"]],
        rows.rename(columns={"category": "sort"}),
        rows.assign(category="Bar"),
    ):
        api.fit(settings_from="saved", dataset=export)
        after = api.load("saved").recommend("u30", top=1000)
        pd.testing.assert_frame_equal(after[["poi", "name", "km"]], before[["poi", "name", "km"]])


def test_a_party_does_not_make_a_home_public_but_a_young_place_grows_up():
    rows = joined(with_homes(), visits_to("young", {"u1": 3, "u2": 2}, "Bar"))
    api.fit("markov", dataset=rows, to="saved")
    assert "young" not in given_to("u39")
    guests = {f"u{each}": 1 for each in range(3, 39)}
    parties = [visits_to(poi, guests, first_day=1) for poi in ("zuhause", "young")]
    api.fit(settings_from="saved", dataset=joined(rows, *parties))
    assert given_to("u39") & {"zuhause", "young"} == {"young"}


def test_an_owners_list_needs_no_visitors_and_lasts():
    rows = joined(with_homes(), visits_to("quiet", {"u1": 6}, "Bar"))
    listed = pd.DataFrame({"poi": ["p1", "quiet", "english", "unvisited"], "lat": 52.5, "lon": 13.4})
    assert api.fit("markov", dataset=rows, to="saved", allow=listed)["pois"] == 4
    assert given_to("u30") == given_to("stranger", at=BERLIN) == {"p1", "quiet", "unvisited"}
    api.fit(settings_from="saved", dataset=rows)
    assert given_to("u1") == {"p1", "quiet", "unvisited"}
    with pytest.raises(InputError, match="lists none"):
        api.fit(settings_from="saved", allow=["typo"])


def test_a_forgotten_user_is_in_no_file():
    rows = joined(city(), visits_to("villa-of-zoe", {"zoe": 9}))
    api.fit("markov", dataset=rows, to="saved")
    api.fit(settings_from="saved", dataset=rows)
    assert len(list(Path("saved").rglob("*.npz"))) == 2
    assert api.fit(settings_from="saved", forget="zoe")["checkins"] == len(rows) - 9
    (file,) = Path("saved").rglob("*.npz")
    history = Saved.read(file.parent).history
    assert ("zoe" in history.user_ids, "villa-of-zoe" in history.places.index) == (False, False)


@pytest.mark.skipif(os.name != "posix", reason="Permissions are POSIX's.")
def test_a_new_file_is_its_owners_alone_and_a_refit_keeps_the_permissions():
    api.fit("markov", dataset=city(), to="saved")
    assert stat.S_IMODE(Path("saved/model.npz").stat().st_mode) == 0o600
    Path("saved/model.npz").chmod(0o640)
    api.fit(settings_from="saved", dataset=city())
    assert [stat.S_IMODE(each.stat().st_mode) for each in Path("saved").rglob("*.npz")] == [0o640] * 2
