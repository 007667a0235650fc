"""The check-ins that a model sees: read-only, in event order, and numbered from training rows alone."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from bench.data.vocabulary import Vocabulary
from bench.kit.geo import nearest_points, unit_vectors
from bench.kit.memo import freeze_fields, once_per_log, summary
from bench.kit.ragged import Ragged, stable_order

if TYPE_CHECKING:
    from torch_geometric.data import HeteroData

DAY_SECONDS = 86_400
TRAJECTORY_GAP_SECONDS = DAY_SECONDS


@dataclass(frozen=True, eq=False)
class Catalogue:
    """The POIs that can be recommended, as the training rows describe them.

    They stand in a pseudo-random order, by a hash of their ids. Equal scores go to the lower number.
    """

    lat: np.ndarray
    lon: np.ndarray
    """Median position in degrees, or NaN."""
    category: np.ndarray
    """Most frequent category; `len(category_names)` if it has none."""
    category_names: tuple[str, ...]
    """Several names may be joined by `|`, and two categories may have the same name."""

    def __post_init__(self) -> None:
        freeze_fields(self)

    def __deepcopy__(self, copies: object) -> "Catalogue":
        return self

    def __len__(self) -> int:
        return len(self.category)

    @summary
    def points(self) -> np.ndarray:
        """(POIs, 3) unit vectors, or NaN."""
        return unit_vectors(self.lat, self.lon)

    @once_per_log
    def nearest(self, count: int) -> np.ndarray:
        """(POIs, at most count) the POIs nearest to each, itself among them; -1 without a position."""
        return nearest_points(self.points, np.arange(len(self)), count)

    @summary
    def category_tags(self) -> Ragged:
        """For each category, and last for "none", its distinct single names by number, as listed."""
        numbers: dict[str, int] = {}
        lists = []
        for joined in (*self.category_names, ""):
            names = dict.fromkeys(name.strip().casefold() for name in joined.split("|") if name.strip())
            lists.append([numbers.setdefault(name, len(numbers)) for name in names])
        values = np.array([tag for tags in lists for tag in tags], np.int64)
        return Ragged.from_lengths(np.array([len(tags) for tags in lists]), values)

    def share_category(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """Whether each pair of categories has a name in common. That is what "the same category" means everywhere."""
        own, theirs = (self.category_tags.take(each) for each in (one, other))
        is_shared = np.isin(own.owner * self.n_tags + own.values, theirs.owner * self.n_tags + theirs.values)
        return np.bincount(own.owner, is_shared, len(one)) > 0

    @property
    def n_tags(self) -> int:
        return int(self.category_tags.values.max(initial=-1)) + 1


@dataclass(frozen=True, eq=False)
class Checkins:
    """A row is a check-in. Order is by row number, never by time, since equal times occur."""

    user: np.ndarray
    """Below `n_users` for users seen in training. Others follow, by the time at which they appear."""
    poi: np.ndarray
    """Position in the catalogue; `n_pois` for any POI outside it."""
    category: np.ndarray
    """The row's own; `n_categories` if it has none, or one not seen in training."""
    time: np.ndarray
    """Unix seconds."""
    local_time: np.ndarray
    """The same, plus the offset of the local clock."""
    lat: np.ndarray
    lon: np.ndarray
    """The row's own position in degrees, or NaN."""
    catalogue: Catalogue
    n_users: int
    friends: np.ndarray
    """(pairs, 2) training users, each pair once. Under `strict`, only those known to be from the training period."""
    openers_are_targets: bool
    """Whether the protocol asks for the first check-in of a trajectory."""
    vocabulary: Vocabulary = field(default_factory=Vocabulary)
    """The data's own ids of the users and the catalogue's POIs, and those POIs' names."""
    given_openers: np.ndarray | None = None
    """Whether each row begins a trajectory, if the data has trajectory ids and the protocol uses them."""

    def __post_init__(self) -> None:
        freeze_fields(self)

    def __deepcopy__(self, copies: object) -> "Checkins":
        """It never changes, so a copy of a model may share it."""
        return self

    def __len__(self) -> int:
        return len(self.time)

    @property
    def n_pois(self) -> int:
        return len(self.catalogue)

    @property
    def n_categories(self) -> int:
        return len(self.catalogue.category_names)

    def head(self, rows: int) -> "Checkins":
        """The first rows, copied, so that nothing leads from them to the later ones."""
        return self.take(slice(rows))

    def take(self, rows: slice | np.ndarray) -> "Checkins":
        """A copy of these rows, with the same catalogue and the same numbers for users and POIs.

        The rows must be in ascending order. Given trajectories stay apart, even if their first rows are left out.
        """
        names = ("user", "poi", "category", "time", "local_time", "lat", "lon")
        columns = {name: getattr(self, name)[rows].copy() for name in names}
        if self.given_openers is not None:
            trajectory = self.trajectory_start[rows]
            previous = previous_rows(columns["user"])
            follows_another = (previous >= 0) & (trajectory != trajectory[previous])
            columns["given_openers"] = self.given_openers[rows] | follows_another
        return replace(self, **columns)

    def to_pyg(self) -> "HeteroData":
        """The users, POIs and categories as a torch-geometric graph. It needs the extra `graph`.

        The node types are `user`, `poi` and `category`, numbered as they are here. `graph["poi"].pos` holds the
        (n_pois, 2) latitudes and longitudes, or NaN. Each type of edge has an `edge_index` and an `edge_weight`:

            ("user", "visits", "poi") and ("poi", "rev_visits", "user")                 the number of check-ins
            ("poi", "leads_to", "poi")                                                  the number of `transitions`
            ("poi", "belongs_to", "category") and ("category", "rev_belongs_to", "poi") 1
            ("user", "friend_of", "user"), in both directions                           1

        A type for which the data has no edges is present, and empty.
        """
        from bench.kit.pyg import hetero_graph

        return hetero_graph(self)

    @summary
    def hour(self) -> np.ndarray:
        """Local hour, 0 to 23."""
        return self.local_time % DAY_SECONDS // 3600

    @summary
    def weekday(self) -> np.ndarray:
        """Local weekday; Monday is 0."""
        return (self.local_time // DAY_SECONDS + 3) % 7

    @summary
    def timelines(self) -> Ragged:
        """Each user's rows, in order."""
        return Ragged.from_groups(self.user, self.n_users)

    @summary
    def timeline_position(self) -> np.ndarray:
        """Where each row stands in `timelines.values`."""
        position = np.empty(len(self), np.int64)
        position[self.timelines.values] = np.arange(len(self))
        return position

    @summary
    def previous(self) -> np.ndarray:
        """The same user's previous row, or -1."""
        return previous_rows(self.user)

    @summary
    def opens_trajectory(self) -> np.ndarray:
        """Whether the row is its user's first, or follows a gap of over 24 hours, or is given as a beginning."""
        if self.given_openers is not None:
            return self.given_openers | (self.previous < 0)
        return trajectory_openers(self.previous, self.time)

    @summary
    def trajectory_start(self) -> np.ndarray:
        """Where each row's trajectory begins in `timelines.values`."""
        opens = self.opens_trajectory[self.timelines.values]
        return np.maximum.accumulate(np.arange(len(self)) * opens)[self.timeline_position]

    @summary
    def visit_counts(self) -> sparse.csr_array:
        """(n_users, n_pois) check-ins of training users at catalogue POIs."""
        known = (self.poi < self.n_pois) & (self.user < self.n_users)
        pairs = (self.user[known], self.poi[known])
        return sparse.csr_array((np.ones(known.sum(), np.float32), pairs), shape=(self.n_users, self.n_pois))

    @summary
    def visited(self) -> sparse.csr_array:
        """`visit_counts`, with 1 for any number of visits."""
        return self.visit_counts.sign()

    @summary
    def popularity(self) -> np.ndarray:
        """Check-ins at each catalogue POI."""
        return np.bincount(self.poi, minlength=self.n_pois + 1)[:-1]

    @summary
    def visitors(self) -> np.ndarray:
        """Distinct training users at each catalogue POI."""
        return np.bincount(self.visited.indices, minlength=self.n_pois)

    def transitions(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows before and after each step of one user between catalogue POIs."""
        known = self.poi < self.n_pois
        after = np.flatnonzero((self.previous >= 0) & known & known[self.previous])
        return self.previous[after], after


def previous_rows(user: np.ndarray) -> np.ndarray:
    """For each row, the last earlier one with the same user, or -1."""
    order = stable_order(user)
    previous = np.full(len(user), -1)
    previous[order[1:]] = np.where(np.diff(user[order]) == 0, order[:-1], -1)
    return previous


def trajectory_openers(previous: np.ndarray, time: np.ndarray) -> np.ndarray:
    return (previous < 0) | (time - time[previous] > TRAJECTORY_GAP_SECONDS)


def most_frequent(group: np.ndarray, value: np.ndarray, n_groups: int, missing: int) -> np.ndarray:
    """Each group's commonest value, the smallest among equals; `missing` for an empty group."""
    span = int(value.max(initial=0)) + 1
    pairs, counts = np.unique(group.astype(np.int64) * span + value, return_counts=True)
    pairs = pairs[np.argsort(-counts, kind="stable")]
    groups, best = np.unique(pairs // span, return_index=True)
    modes = np.full(n_groups, missing)
    modes[groups] = pairs[best] % span
    return modes
