"""Over generated logs: every reason is true, and no held-back place reaches a stranger. The oracle is plain pandas."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bench import api
from bench.kit.geo import distance_km

from .city import BERLIN, START, city, joined, visits_to

MODELS = {"haunt": {"epochs": 2}, "markov": {}, "ease": {}, "popularity": {}}
TIME = START + pd.Timedelta(days=66, hours=12)


def generated(seed):
    """A city, with places of a few visitors each. It may lack categories, positions or times of day."""
    rng = np.random.default_rng(seed)
    rows = [city(seed=seed, users=30, places=rng.integers(15, 50))]
    for place in range(12):
        counts = {f"u{user}": rng.geometric(0.15) for user in rng.choice(30, rng.integers(1, 8), replace=False)}
        category = rng.choice(["Casa", "Bar", "Home (private)", None])
        rows.append(visits_to(f"h{place}", counts, category, BERLIN + rng.uniform(-0.02, 0.02, 2), first_day=place))
    rows = joined(*rows).drop_duplicates(["user", "time"], ignore_index=True)
    if seed % 5 == 1:
        rows = rows.assign(time=rows["time"].dt.normalize()).drop_duplicates(["user", "time"], ignore_index=True)
    lacking = {2: ["category"], 3: ["lat", "lon"]}.get(seed % 5, [])
    pairs = {tuple(sorted(pair)) for pair in rng.integers(0, 30, (80, 2)) if pair[0] != pair[1]}
    return rows.drop(columns=lacking), pd.DataFrame(
        [(f"u{one}", f"u{other}") for one, other in sorted(pairs)], columns=["user", "friend"]
    )


def private_places(rows):
    private = set(rows.loc[rows["category"] == "Home (private)", "poi"]) if "category" in rows else set()
    for poi, own in rows.groupby("poi"):
        shares = own["user"].value_counts(normalize=True)
        if len(shares) < 5 or shares.iloc[0] > 0.501 or shares.iloc[:2].sum() > 0.751:
            private.add(poi)
    return private


def true_reasons(rows, friends, private, spec, at, time):
    rows = rows.assign(before=rows.groupby("user")["poi"].shift())
    own, there = rows[rows["user"] == spec.user], rows[rows["poi"] == spec.poi]
    mine, others = there[there["user"] == spec.user], there[there["user"] != spec.user]
    last = own["poi"].iloc[-1] if len(own) else "nowhere"
    theirs = {
        *friends.loc[friends["user"] == spec.user, "friend"],
        *friends.loc[friends["friend"] == spec.user, "user"],
    }
    shared = rows[rows["poi"].isin(set(own["poi"]) - private)].groupby("user")["poi"].nunique()
    is_public, has_hours = spec.poi not in private, rows["time"].dt.hour.nunique() > 1
    now = rows["time"].max() if time is None else time if has_hours else time.normalize()

    def suits(visits):
        near = ((visits["time"].dt.hour - time.hour + 1) % 24 <= 2).sum()
        return has_hours and near >= max(3, len(visits) / 4)

    holds = {
        "you often come here": len(mine) >= 3,
        "you have come here next before": (mine["before"] == last).any(),
        "you were here lately": (mine["time"] >= now - pd.Timedelta(days=14)).any(),
        "it suits the time": time is not None and (suits(mine) or (is_public and suits(there))),
        "some of your friends go here": is_public and len(theirs) >= 5 and len(theirs & set(others["user"])) >= 3,
        "others go here next": is_public and others.loc[others["before"] == last, "user"].nunique() >= 3,
        "it is popular": is_public and there["user"].nunique() >= 10,
        "people who share your places go here": is_public
        and len(set(shared.index[shared >= 2]) & set(others["user"])) >= 3,
        "you have been here before": len(mine) > 0,
        "it is new to you": len(mine) == 0,
    }
    elsewhere = own[own["poi"] != spec.poi]
    if "category" in rows:
        holds["you like this kind of place"] = (elsewhere["category"] == there["category"].iloc[0]).sum() >= 3
    if "lat" in rows:
        position, places = there[["lat", "lon"]].iloc[0], elsewhere.drop_duplicates("poi")
        origin = at or (tuple(own[["lat", "lon"]].iloc[-1]) if len(own) else (np.nan, np.nan))
        holds["it is nearby"] = distance_km(*origin, *position) <= 2
        holds["it is in an area that you know"] = (distance_km(places["lat"], places["lon"], *position) <= 1).sum() >= 3
    return {reason for reason, is_true in holds.items() if is_true}


def requests(recommender, rows):
    """Lists by every way of asking, each with the position and time that were given."""
    users, at = [*recommender.users, "stranger"], BERLIN if "lat" in rows else None
    yield recommender.recommend_all(top=1000), None, None
    yield recommender.recommend(users, top=1000, at=at, time=TIME), at, TIME
    yield recommender.recommend(users, top=1000, new_only=True, at=at, within=at and "9km"), at, None
    yield recommender.rank(users, rows["poi"].unique()), None, None
    if "category" in rows:
        yield recommender.recommend(users, top=1000, category=rows["category"].dropna().unique()), None, None


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize("seed", [*range(8), *(pytest.param(seed, marks=pytest.mark.full) for seed in range(8, 40))])
def test_reasons_are_true_and_held_back_places_stay_with_their_visitors(seed):
    (rows, friends), name = generated(seed), list(MODELS)[seed % len(MODELS)]
    early, later = rows[: len(rows) * 9 // 10], rows[len(rows) * 9 // 10 :]
    Path("export").mkdir()
    early.to_csv("export/checkins.csv", index=False)
    friends.to_csv("export/friends.csv", index=False)
    api.fit(name, dataset="export", to="saved", settings=MODELS[name], min_poi_checkins=1 + seed % 3 * 2)
    stages = [(api.load("saved"), early, private_places(early))]
    stages.append((api.load("saved", since=later), rows, private_places(early) | set(later["poi"]) - set(early["poi"])))
    rows.drop(columns="category", errors="ignore").to_csv("export/checkins.csv", index=False)
    api.fit(settings_from="saved", dataset="export")
    had_category = set(early.loc[early["category"] == "Home (private)", "poi"]) if "category" in rows else set()
    stages.append((api.load("saved"), rows, private_places(rows[["user", "poi"]]) | had_category))

    shown = set()
    for recommender, known, private in stages:
        visited = set(zip(known["user"], known["poi"], strict=True))
        assert private
        for listed, at, time in requests(recommender, known):
            held = listed[listed["poi"].isin(private)]
            assert set(zip(held["user"], held["poi"], strict=True)) <= visited
            rarest = listed.drop_duplicates("reason").sample(frac=1, random_state=seed)[:8]
            for spec in pd.concat([rarest, listed.sample(4, random_state=seed)]).itertuples():
                reasons = set(spec.reason.split("; "))
                assert reasons <= true_reasons(known, friends, private, spec, at, time), spec
                shown |= reasons
    assert len(shown) >= 5
