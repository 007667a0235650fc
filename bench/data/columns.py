"""Which column of a table plays which role."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from bench.errors import InputError

_PLACE = "(poi|venue|business|place|location|loc|store|shop|spot|item|restaurant)"
_EVENT = "(checkin|visit|event|review|utc|local|unix)"
# Patterns for a name in lower case without punctuation. A later one counts only if no column has an earlier one.
_NAMES = {
    "user": ("user|(user|customer|visitor|member)id", "uid|username|customer|visitor|member|person(id)?|client(id)?"),
    "poi": (f"poi|{_PLACE}id", f"{_PLACE}|vid|pid"),
    "time": (
        f"{_EVENT}?(time|timestamp|datetime)(utc|ms)?|(checkedin|checkin|visited)at",
        "createdat|ts|epoch|when|timeofday",
    ),
    "date": (f"{_EVENT}?date", "day"),
    "lat": ("lat|latitude", f"{_PLACE}(lat|latitude)"),
    "lon": ("lon|lng|longitude", f"long|{_PLACE}(lon|lng|long|longitude)"),
    "category": ("category", f"categories|{_PLACE}?(category|cat)(name)?"),
    "category_id": (f"{_PLACE}?(category|cat)id",),
    "name": (f"{_PLACE}name", "name"),
    "rating": ("rating", "(user|review|star|visit)rating", "(review)?stars"),
    "friend": ("friend|friendid",),
    "split": ("split", "splittag", "datasplit", "part", "partition", "subset", "set"),
    "trajectory": ("trajectoryid", "trajectory", "trajid", "trailid", "sessionid", "session"),
}
ROLES = tuple(_NAMES)
"""The roles that `--column` can name."""
# Those of a table of predictions.
_NAMES |= {"query": ("query", "queryid|qid"), "rank": ("rank", "position"), "score": ("score", "probability")}


@dataclass(frozen=True)
class Layout:
    """What a kind of table holds."""

    required: Sequence[str]
    optional: Sequence[str] = ()
    chosen: Mapping[str, str] = field(default_factory=dict)
    """Columns that the user named. A table that lacks one goes by the usual names."""
    headerless: Sequence[str] = ()
    """The roles of the columns, if the table may come without a header."""

    def missing(self, names: Sequence[str]) -> list[str]:
        found = {role for role, positions in self._candidates(names).items() if positions}
        return [role for role in self.required if role not in found and not (role == "time" and "date" in found)]

    def assign(self, names: Sequence[str], table: str) -> dict[str, int]:
        """Each role's position in this header."""
        if self.missing(names):
            raise self.no_header([names], table)
        candidates = self._candidates(names)
        for role, positions in candidates.items():
            if len(positions) > 1:
                one, other = (names[position].strip() for position in positions[:2])
                raise InputError(
                    f"{table}: the columns '{one}' and '{other}' could both be the {role}. "
                    + ("Rename one of them." if one == other else f"Choose with --column {role}=NAME.")
                )
        return {role: positions[0] for role, positions in candidates.items() if positions}

    def no_header(self, rows: Iterable[Sequence[str]], table: str) -> InputError:
        """The error, told from the row that comes nearest to being a header."""
        nearest = min(rows, key=lambda names: (len(self.missing(names)), -len(names)), default=())
        missing = self.missing(nearest)
        shown = ", ".join(repr(name[:30]) for name in nearest[:25])
        among = f" among {shown}" if shown else ""
        return InputError(
            f"{table} has no header row that names the columns {', '.join(self.required)}: no column looks like the "
            f"{' or '.join(missing)}{among}. Name it with --column {missing[0]}=NAME."
        )

    def _candidates(self, names: Sequence[str]) -> dict[str, list[int]]:
        plain = [plain_name(name) for name in names]
        roles = (*self.required, *self.optional)
        found = {}
        for role in filter(self.chosen.__contains__, roles):
            wanted = self.chosen[role].strip()
            exact = [at for at, name in enumerate(names) if name.strip() == wanted]
            loose = [at for at, name in enumerate(plain) if name == plain_name(wanted)]
            if not wanted or loose:
                found[role] = (exact or loose) if wanted else []
        taken = {at for positions in found.values() for at in positions}
        for role in (role for role in roles if role not in found):
            patterns = list(_NAMES[role])
            if list(self.required) == [role]:
                patterns.append("id")  # In a table of places, it can only be the place's.
            tiers = ([at for at, name in enumerate(plain) if re.fullmatch(each, name)] for each in patterns)
            found[role] = next((free for tier in tiers if (free := [at for at in tier if at not in taken])), [])
        if "time" in found:
            found["time"] = _without_local_copy(found["time"], plain)
        return found


def _without_local_copy(positions: list[int], plain: list[str]) -> list[int]:
    """Of a time in UTC and its local copy, the first serves. The local clock follows from the place."""
    is_pair = len(positions) == 2 and any("local" in plain[at] for at in positions)
    in_utc = [at for at in positions if "utc" in plain[at]]
    return in_utc if is_pair and in_utc else positions


def plain_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()
