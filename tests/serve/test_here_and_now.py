import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from bench import api
from bench.errors import InputError
from bench.serve.options import read_moments

from .city import BERLIN, NEW_YORK, START, city, joined, visits_to

SETTINGS = {"haunt": {"batch_size": 64}, "lightgcn": {"epochs": 5}, "markov": {}}


@pytest.fixture(scope="module")
def rows():
    return joined(city(), city(NEW_YORK, "n", seed=1))


@pytest.fixture(scope="module")
def folders(rows, tmp_path_factory):
    folder = tmp_path_factory.mktemp("two-cities")
    for name, settings in SETTINGS.items():
        api.fit(name, dataset=rows, to=folder / name, settings=settings, out=folder)
    return folder


@pytest.fixture
def markov(folders):
    return api.load(folders / "markov")


@pytest.mark.parametrize("name", SETTINGS)
def test_a_default_fit_follows_the_clock(folders, name):
    recommender = api.load(folders / name)
    users = [*(f"u{each}" for each in range(40)), "stranger"]
    morning, night = (
        recommender.recommend(users, top=1, at=BERLIN, time=f"2024-03-12 {hour}:15")["category"] == "Café"
        for hour in ("08", "22")
    )
    assert (morning.mean() > 0.8, night.mean() < 0.1) == (True, True)


@pytest.mark.parametrize("name", SETTINGS)
def test_a_traveller_gets_places_there_on_the_clock_there(folders, name):
    recommender, users = api.load(folders / name), ["u1", "u2", "stranger"]
    listed = recommender.recommend(users, at=NEW_YORK, time="2024-12-31T13:15Z")
    assert (len(listed), listed["km"].max() < 10) == (30, True)
    assert (listed.loc[listed["rank"] == 1, "category"] == "Café").all()
    for same in ("2024-12-31 08:15", "2024-12-31T14:15+01:00"):
        pd.testing.assert_frame_equal(recommender.recommend(users, at=NEW_YORK, time=same), listed)
    assert recommender.recommend(users, at=(0, 0)).empty


@pytest.mark.parametrize(
    ("time", "local"),
    [("2024-07-01T10:00Z", "12:00"), ("2024-12-01T10:00Z", "11:00"), ("2024-07-01T10:00-07:00", "10:00")],
)
def test_without_a_position_the_clock_is_the_last_checkins_with_its_summer_time(markov, rows, time, local):
    last = np.flatnonzero(markov._history.rows["user"] == markov.users.index("u1"))[-1:]
    ((instant, local_time),) = markov._clock(read_moments(time, ["u1"]), np.full((1, 2), np.nan), last)
    assert (instant, f"{pd.Timestamp(local_time, unit='s'):%H:%M}") == (pd.Timestamp(time).timestamp(), local)


def test_the_place_where_they_are_is_first_only_for_those_who_stay():
    ends = [visits_to("p1", {user: count}, "Restaurant", first_day=70) for user, count in (("u1", 1), ("stayer", 9))]
    often = visits_to("p1", {"u1": 20}, "Restaurant")
    between = visits_to("p2", {"u1": 20}, "Museum").assign(time=lambda rows: rows["time"] + pd.Timedelta(minutes=5))
    api.fit("frequency", dataset=joined(city(), *ends, often, often[:4].assign(time=START), between), to="saved")
    recommender = api.load("saved")
    assert recommender.recommend("u1", top=2)["poi"].tolist()[1] == "p1"
    assert recommender.recommend("stayer")["poi"][0] == "p1"


@pytest.mark.parametrize("user", [None, np.nan, pd.NA, "", " ", [], ["u1", None]])
def test_a_missing_user_is_an_error(markov, user):
    with pytest.raises(InputError, match="recommend_all"):
        markov.recommend(user)


def test_each_user_of_a_batch_has_their_own_position_and_time(markov):
    asked = {"u1": (NEW_YORK, "2024-03-12 08:15"), "u2": (None, None), "stranger": (BERLIN, "2024-03-12 22:15")}
    alone = pd.concat(
        [markov.recommend(user, at=at, time=time) for user, (at, time) in asked.items()], ignore_index=True
    )
    places, times = ({user: pair[at] for user, pair in asked.items()} for at in (0, 1))
    pd.testing.assert_frame_equal(markov.recommend(list(asked), at=places, time=times), alone)
    pd.testing.assert_frame_equal(
        markov.recommend(list(asked), at=list(places.values()), time=list(times.values())), alone
    )
    with pytest.raises(InputError, match="2 values for 3 users"):
        markov.recommend(list(asked), at=[BERLIN, NEW_YORK])


def test_a_request_may_exclude_places_or_bring_its_own(markov):
    usual = markov.recommend("u1")["poi"].tolist()
    assert markov.recommend("u1", exclude=usual[1:3])["poi"].tolist()[:8] == [usual[0], *usual[3:]]
    assert markov.recommend("u1")["poi"].tolist() == usual
    assert markov.rank("u1", [usual[7], "unknown", usual[0], usual[4]])["poi"].tolist() == [
        usual[0],
        usual[4],
        usual[7],
    ]
    assert markov.rank("u1", []).empty


def test_an_added_checkin_counts_as_one_in_a_file_does(folders, markov):
    more = pd.DataFrame({"user": ["u1", "new"], "poi": "np3", "time": "2024-03-12 18:00"})
    for row in more.itertuples():
        markov.add_checkin(row.user, row.poi, row.time)
    listed = markov.recommend(["u1", "new"])
    pd.testing.assert_frame_equal(listed, api.load(folders / "markov", since=more).recommend(["u1", "new"]))
    assert (listed["poi"].tolist().count("np3"), listed["fallback"].any()) == (2, False)
    assert api.load(folders / "lightgcn", since=more).recommend("new")["fallback"].all()


def test_files_with_only_a_header_add_and_exclude_nothing(folders, markov, tmp_path):
    (tmp_path / "since.csv").write_text("user,poi,time\n")
    (tmp_path / "closed.csv").write_text("poi\n")
    loaded = api.load(folders / "markov", since=tmp_path / "since.csv", exclude=tmp_path / "closed.csv")
    pd.testing.assert_frame_equal(loaded.recommend_all(), markov.recommend_all())


def test_threads_get_the_lists_that_one_caller_gets(folders):
    shared, alone = api.load(folders / "haunt"), api.load(folders / "haunt")
    users = alone.users
    expected = [alone.recommend(user) for user in users]
    with ThreadPoolExecutor(8) as pool:
        for listed, wanted in zip(pool.map(shared.recommend, users), expected, strict=True):
            pd.testing.assert_frame_equal(listed, wanted)

        def visit(number):
            shared.add_checkin(f"new{number}", "p1", "2024-03-12 12:00")
            return shared.rank(f"new{number}", ["p1"])["visited"].item()

        assert all(pool.map(visit, range(24)))
    assert len(shared.users) == len(users) + 24


def test_loading_leaves_the_callers_random_numbers_alone(folders):
    before = random.getstate()
    api.load(folders / "haunt")
    assert random.getstate() == before
