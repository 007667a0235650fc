"""Small visit logs with planted patterns."""

import numpy as np
import pandas as pd

BERLIN, NEW_YORK = (52.5, 13.4), (40.73, -73.99)
HOURS = {"Café": 8, "Restaurant": 12, "Museum": 15, "Gym": 18, "Bar": 22}
START = pd.Timestamp("2024-01-08")


def city(centre=BERLIN, prefix="", seed=0, users=40, places=30, visits=30):
    """Each kind of place is visited in one hour of the day. Each user has eight places."""
    rng = np.random.default_rng(seed)
    lat, lon = (middle + rng.uniform(-0.03, 0.03, places) for middle in centre)
    own = [rng.choice(places, 8, replace=False) for _ in range(users)]
    user, poi = np.repeat(np.arange(users), visits), np.concatenate([rng.choice(each, visits) for each in own])
    category = np.array(list(HOURS))[poi % len(HOURS)]
    minutes = rng.integers(0, 60, len(poi)) * 1440 + np.array([HOURS[each] for each in category]) * 60
    rows = {"user": [f"{prefix}u{each}" for each in user], "poi": [f"{prefix}p{each}" for each in poi]}
    rows["time"] = START + pd.to_timedelta(minutes + rng.integers(0, 50, len(poi)), "min")
    rows |= {"venue_name": [f"Place {each}" for each in poi], "category": category, "lat": lat[poi], "lon": lon[poi]}
    return pd.DataFrame(rows).drop_duplicates(["user", "time"]).sort_values("time", ignore_index=True)


def visits_to(poi, counts, category=None, position=BERLIN, first_day=0, **more):
    """Check-ins at one more place. `counts` has each visitor's number of them."""
    users = [user for user, count in counts.items() for _ in range(count)]
    minutes = first_day * 1440 + 1400 + np.arange(len(users)) * 1441 % (40 * 1440)
    rows = {"user": users, "poi": poi, "time": START + pd.to_timedelta(minutes, "min"), "venue_name": f"The {poi}"}
    return pd.DataFrame(rows | {"category": category, "lat": position[0], "lon": position[1]} | more)


def joined(*tables):
    return pd.concat(tables, ignore_index=True).sort_values("time", ignore_index=True)
