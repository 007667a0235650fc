"""The layouts in which the field keeps its data. A table is recognised by its columns, and never by its name."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

_ID, _TEXT, _WHOLE = r"[^\s,]+", r".*", r"-?\d+"
_DEGREES = r"(-?\d{1,3}(\.\d+)?([eE]-?\d+)?)?"
_ISO_TIME = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d.*"
_TWITTER_TIME = r"[A-Za-z]{3} [A-Za-z]{3} \d\d \d\d:\d\d:\d\d .*"
_UNIX_TIME = r"\d{9,10}(\.\d+)?"


@dataclass(frozen=True, kw_only=True)
class KnownLayout:
    name: str
    signature: str = ""
    """For a table with a header: names that it must have, in lower case without punctuation. `!` marks one it lacks."""
    fields: Sequence[tuple[str, str]] = ()
    """For a table without one: each column's name, and the pattern of its values."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """As `--column` would give them. An empty name holds only if no column has a usual name for that role."""
    times_are: str | None = None
    """As `--times-are` would say it."""
    encoding: str | None = None
    beside: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """For its `places`, `categories` and `friends`: the part of its file's name to replace, and a pattern for that."""
    has_unplaced_rows: bool = False
    """Whether a row without a POI is usual, and no fault."""
    keeps_spellings: bool = False
    """Whether its categories stay as written, since published figures rest on them."""
    mend: Callable[[pd.DataFrame], pd.DataFrame] | None = None
    """It takes the text of each role, and returns what the table means."""

    def has_header(self, plain_names: set[str]) -> bool:
        words = self.signature.split()
        return bool(words) and all((word.lstrip("!") in plain_names) != word.startswith("!") for word in words)

    def has_rows(self, rows: Sequence[Sequence[str]]) -> bool:
        """Whether most of these first rows, and the very first, have its fields."""
        fitting = [
            len(row) == len(self.fields)
            and all(re.fullmatch(pattern, cell.strip()) for cell, (_, pattern) in zip(row, self.fields, strict=True))
            for row in rows
        ]
        return bool(self.fields and fitting) and fitting[0] and 2 * sum(fitting) > len(fitting)

    @property
    def header(self) -> list[str]:
        return [name for name, _ in self.fields]


def _users_by_year(frame: pd.DataFrame) -> pd.DataFrame:
    """Equal numbers in the trails of 2013 and of 2018 may be different people."""
    if "trajectory" not in frame:
        return frame
    year = frame["trajectory"].str.extract(r"^(\d{4}_)", expand=False).fillna("")
    return frame.assign(user=year + frame["user"])


def _without_minus_ones(frame: pd.DataFrame) -> pd.DataFrame:
    """Context Trails writes -1 for what it does not know, and joins categories with a hyphen."""
    for role in {"lat", "lon", "category"}.intersection(frame):
        frame = frame.assign(**{role: frame[role].mask(frame[role].isin(["-1", "-1.0"]))})
    return frame.assign(category=frame["category"].str.replace("-", "|")) if "category" in frame else frame


TSMC = KnownLayout(
    name="Foursquare's TSMC 2014",
    fields=[
        ("user", _ID),
        ("poi", _ID),
        ("category_id", _ID),
        ("category", _TEXT),
        ("lat", _DEGREES),
        ("lon", _DEGREES),
        ("timezone_offset", _WHOLE),
        ("time", _TWITTER_TIME),
    ],
    encoding="latin-1",
    keeps_spellings=True,
)
SNAP = KnownLayout(
    name="SNAP",
    fields=[("user", _ID), ("time", _ISO_TIME), ("lat", _DEGREES), ("lon", _DEGREES), ("poi", _ID)],
    beside={"friends": (r"totalCheckins.*", "edges.*")},
)
RECBOLE = KnownLayout(name="RecBole", beside={"places": (r"inter\b", "item")})
_LIU_CHECKINS = r"check_?ins.*"
CHECKINS = (
    TSMC,
    SNAP,
    KnownLayout(
        name="Foursquare's TIST 2015",
        fields=[("user", _ID), ("poi", _ID), ("time", _TWITTER_TIME), ("timezone_offset", _WHOLE)],
        beside={"places": (r"Checkins.*", "POIs.*")},
    ),
    KnownLayout(
        name="CAPRI and Liu et al.",
        fields=[("user", _WHOLE), ("poi", _WHOLE), ("time", _UNIX_TIME)],
        beside={
            "places": (_LIU_CHECKINS, "poi_?coos.*"),
            "categories": (_LIU_CHECKINS, "poi_?categories.*"),
            "friends": (_LIU_CHECKINS, "social_?relations.*"),
        },
    ),
    KnownLayout(
        name="LibCity",
        signature="dynaid entityid location time",
        columns={"user": "entity_id", "poi": "location"},
        times_are="local",
        beside={"places": (r"dyna\b", "geo")},
    ),
    KnownLayout(
        name="STHGCN",
        signature="userid poiid utctimeoffset !utctime",
        columns={"time": "UTCTimeOffset"},
        times_are="local",
    ),
    KnownLayout(name="Massive-STEPS", signature="trailid venuecity timestamp", times_are="utc", mend=_users_by_year),
    KnownLayout(name="Context Trails", signature="trailid venueid timestamp preciptype", times_are="utc"),
    KnownLayout(name="trackintel", signature="userid startedat finishedat locationid", has_unplaced_rows=True),
    KnownLayout(name="trackintel", signature="userid startedat finishedat geom", columns={"poi": ""}),
    KnownLayout(name="scikit-mobility", signature="uid lat lng datetime", columns={"poi": ""}),
    KnownLayout(name="Swarm", signature="createdat timezoneoffset venueid", columns={"user": ""}),
)
PLACES = (
    KnownLayout(
        name="Foursquare's TIST 2015",
        fields=[("poi", _ID), ("lat", _DEGREES), ("lon", _DEGREES), ("category", _TEXT), ("country", "[A-Z]{2}")],
    ),
    KnownLayout(name="CAPRI and Liu et al.", fields=[("poi", _ID), ("lat", _DEGREES), ("lon", _DEGREES)]),
    KnownLayout(name="LibCity", signature="geoid coordinates", columns={"poi": "geo_id", "lonlat": "coordinates"}),
    KnownLayout(
        name="Context Trails", signature="fsqid categorylvlfs", columns={"poi": "fsq_id"}, mend=_without_minus_ones
    ),
)
CATEGORIES = (KnownLayout(name="CAPRI and Liu et al.", fields=[("poi", _WHOLE), ("category", _WHOLE)]),)
FRIENDS = (KnownLayout(name="SNAP, CAPRI and Liu et al.", fields=[("user", _WHOLE), ("friend", _WHOLE)]),)
ID_ON_EACH_LINE = KnownLayout(name="a list", fields=[("poi", _TEXT)])
