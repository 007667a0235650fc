"""Which column of a table plays which role."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from bench.data.ingest.layouts import KnownLayout
from bench.errors import InputError

_PLACE = "(poi|venue|business|place|location|loc|store|shop|spot|item|restaurant)"
_EVENT = "(checkin|visit|event|review|utc|local|unix)"
# Patterns for a name in lower case without punctuation. A later one counts only if no column has an earlier one.
_NAMES = {
    "user": ("user|(user|customer|visitor|member)id", "uid|username|customer|visitor|member|person(id)?|client(id)?"),
    "poi": (f"poi|{_PLACE}id", f"{_PLACE}|vid|pid", "geoid"),
    "time": (
        f"{_EVENT}?(time|timestamp|datetime)(utc|ms)?|(checkedin|checkin|visited)at",
        "createdat|ts|epoch|when|timeofday",
        "starttime|startedat|arrivaltime|trackedat|datetaken",
    ),
    "date": (f"{_EVENT}?date", "day"),
    "local_time": (),
    "offset": ("(timezone|tz|utc|gmt)offset(minutes|hours|seconds)?", "timezone|tz", "zone|offset"),
    "lat": ("lat|latitude", f"{_PLACE}(location)?(lat|latitude)"),
    "lon": ("lon|lng|longitude", f"long|{_PLACE}(location)?(lon|lng|long|longitude)"),
    "latlon": ("lat(lon|lng|long)",),
    "lonlat": ("(lon|lng|long)lat",),
    "position": ("geom|geometry|wkt|thegeom", "coordinates?|coords", "point|position|gps"),
    "category": ("category", f"categories|{_PLACE}?(category|cat)(name)?", f"{_PLACE}categories"),
    "category_id": (f"{_PLACE}?(category|cat)id",),
    "name": (f"{_PLACE}name", "name"),
    "rating": ("rating", "(user|review|star|visit)rating", "(review)?stars"),
    "friend": ("friend|friendid",),
    "split": ("split", "splittag", "datasplit", "part", "partition", "subset", "set"),
    "trajectory": (
        "trajectoryid",
        "trajectory",
        "trajid",
        "trailid",
        "pseudosessiontrajectoryid",
        "sessionid",
        "session",
    ),
}
ROLES = tuple(_NAMES)
"""The roles that `--column` can name."""
# Those of a table of predictions.
_NAMES |= {"query": ("query", "queryid|qid"), "rank": ("rank", "position"), "score": ("score", "probability")}
PAIRS = ("latlon", "lonlat", "position")
"""The roles of a column that holds both coordinates."""
_DISPENSABLE = ("offset", "split", "trajectory", *PAIRS)
"""If two columns fit one of these equally, neither is used."""


@dataclass(frozen=True)
class Header:
    """A table's columns, and those among them that have a role."""

    columns: Sequence[str]
    positions: Mapping[str, int]
    known: KnownLayout | None = None

    @classmethod
    def of(cls, names: Mapping[str, str]) -> Header:
        """From each role's column, for a reader that knows its file."""
        return cls(list(names.values()), {role: at for at, role in enumerate(names)})

    @property
    def names(self) -> dict[str, str]:
        return {role: self.columns[at] for role, at in self.positions.items()}


@dataclass(frozen=True)
class Layout:
    """What a kind of table holds, and what the user has said of this one."""

    required: Sequence[str]
    optional: Sequence[str] = ()
    chosen: Mapping[str, str] = field(default_factory=dict)
    """Columns that the user named. A table that lacks one goes by the usual names."""
    known: Sequence[KnownLayout] = ()
    header: Sequence[str] = ()
    """The names of the columns, if the table has no header. `-` skips one."""
    encoding: str | None = None

    def missing(self, names: Sequence[str]) -> list[str]:
        """The required roles that no column has. Check-ins may do without a user or a POI if that has been said."""
        layout = self._with_known(names)
        found = {role for role, positions in layout._candidates(names).items() if positions}
        if "date" in found:
            found.add("time")
        if "time" in self.required and layout.chosen.get("user") == "":
            found.add("user")
        if "time" in self.required and layout.chosen.get("poi") == "" and found & {"lat", *PAIRS}:
            found.add("poi")
        return [role for role in self.required if role not in found]

    def read_header(self, names: Sequence[str], table: str) -> Header:
        if self.missing(names):
            raise self.no_header([names], table)
        candidates = self._with_known(names)._candidates(names)
        for role, positions in candidates.items():
            if len(positions) > 1 and role not in _DISPENSABLE:
                one, other = (names[position].strip() for position in positions[:2])
                remedy = "Rename one of them." if one == other else f"Choose with --column {role}=NAME."
                raise InputError(f"{table}: the columns '{one}' and '{other}' could both be the {role}. {remedy}")
        roles = {role: positions[0] for role, positions in candidates.items() if len(positions) == 1}
        if "time" in roles and _is_value(names[roles["time"]]):
            raise InputError(
                f"{table}: '{names[roles['time']]}' is a time, and no column's name. {self._advice(names)}"
            )
        return Header(names, roles, self._known_for(names))

    def no_header(self, rows: Iterable[Sequence[str]], table: str) -> InputError:
        """The error, told from the row that comes nearest to being a header."""
        nearest = min(rows, key=lambda names: (len(self.missing(names)), -len(names)), default=())
        missing = self.missing(nearest)
        shown = ", ".join(repr(name[:30]) for name in nearest[:25])
        among = f" among {shown}" if shown else ""
        return InputError(
            f"{table} has no header row that names the columns {', '.join(self.required)}: no column looks like the "
            f"{' or '.join(missing)}{among}. {self._advice(nearest)}"
        )

    def _advice(self, names: Sequence[str]) -> str:
        is_checkins, missing = "time" in self.required, self.missing(names)
        if self.header:
            return f"--header must name {', '.join(self.required)}."
        if is_checkins and any(map(_is_value, names)):
            return "It seems to have no header. Name its columns in order, as in --header user,poi,time; - skips one."
        if any(map(_is_value, names)):
            return "It seems to have no header. Add a first line that names its columns."
        advice = f"Name it with --column {missing[0]}=NAME."
        if is_checkins and missing == ["user"]:
            return f"{advice} If all rows are one person's, give --column user= with no name."
        if is_checkins and missing == ["poi"] and not replace(self, chosen={**self.chosen, "poi": ""}).missing(names):
            return f"{advice} If each distinct position is a place, give --column poi= with no name."
        return advice

    def _known_for(self, names: Sequence[str]) -> KnownLayout | None:
        plain = {plain_name(name) for name in names}
        return next((each for each in self.known if each.has_header(plain)), None)

    def _with_known(self, names: Sequence[str]) -> Layout:
        known = self._known_for(names)
        if known is None:
            return self
        # That a layout has no ids says nothing against a table that has gained some.
        usual = self._candidates(names)
        columns = {role: name for role, name in known.columns.items() if name or not usual.get(role)}
        return replace(self, chosen=columns | dict(self.chosen))

    def _candidates(self, names: Sequence[str]) -> dict[str, list[int]]:
        plain, roles = [plain_name(name) for name in names], (*self.required, *self.optional)
        found: dict[str, list[int]] = {}
        for role in filter(self.chosen.__contains__, roles):
            wanted = self.chosen[role].strip()
            exact = [at for at, name in enumerate(names) if name.strip() == wanted]
            loose = [at for at, name in enumerate(plain) if name == plain_name(wanted)]
            if not wanted:
                found[role] = []
            elif loose:
                found[role] = exact or loose
        taken = {at for positions in found.values() for at in positions}
        for role in (role for role in roles if role not in found):
            patterns = list(_NAMES[role])
            if list(self.required) == [role]:
                patterns.append("id")  # In a table of places, it can only be the place's.
            tiers = ([at for at, name in enumerate(plain) if re.fullmatch(each, name)] for each in patterns)
            found[role] = next((free for tier in tiers if (free := [at for at in tier if at not in taken])), [])
        self._settle_overlaps(found, plain)
        return found

    def _settle_overlaps(self, found: dict[str, list[int]], plain: list[str]) -> None:
        """Where two roles tell the same thing, one is left: the one that the user named, or else the plainer."""
        times = found.get("time", [])
        local = [at for at in times if "local" in plain[at]]
        if len(times) == 2 and len(local) == 1 and "local_time" in found:
            found["time"] = [at for at in times if at not in local]
            found["local_time"] = local
        ways = [["lat", "lon"], *([role] for role in PAIRS)]
        present = [way for way in ways if any(found.get(role) for role in way)]
        present.sort(key=lambda way: not self.chosen.get(way[0]))
        for way in present[1:]:
            found |= {role: [] for role in way}


def plain_name(name: str) -> str:
    """In lower case, without punctuation, and without the type that RecBole writes after it."""
    return re.sub(r":(token|float)(_seq)?\s*$|[\W_]", "", name).lower()


def _is_value(name: str) -> bool:
    """Whether it looks like a time or a coordinate, and so belongs to a row of data."""
    return bool(re.search(r"\d:\d\d|\d{4}-\d\d-\d\d|\d+[/.]\d+[/.]\d\d|^\s*-?(\d{8,}|\d+\.\d+)\s*$", name))
