"""The check-ins that a model sees: read-only, in event order, and numbered from training rows alone."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse
lazy from torch_geometric.data import HeteroData

from bench.data.vocabulary import Vocabulary
from bench.kit.geo import nearest_points, unit_vectors
from bench.kit.memo import freeze_fields, once_per_log, summary
from bench.kit.ragged import Ragged, stable_order
lazy from bench.kit.pyg import hetero_graph

DAY_SECONDS = 86_400
TRAJECTORY_GAP_SECONDS = DAY_SECONDS


@dataclass(frozen=True, eq=False)
class Catalogue:
    """The POIs that can be recommended, as the training rows describe them.

    They stand in a pseudo-random order, by a hash of their ids. Equal scores go to the lower number.
    """

    lat: np.ndarray
    lon: np.ndarray
    """`lat` and `lon` hold the (n_pois,) median positions in degrees, or NaN for a POI without one."""
    category: np.ndarray
    """Each POI's most frequent category, or `len(category_names)` if it has none."""
    category_names: tuple[str, ...]
    """Several names may be joined by `|`, and two categories may have the same name."""

    def __post_init__(self) -> None:
        freeze_fields(self)

    def __deepcopy__(self, copies: object) -> Catalogue:
        return self

    def __len__(self) -> int:
        return len(self.category)

    @summary
    def points(self) -> np.ndarray:
        """The (n_pois, 3) positions as unit vectors, or NaN for a POI without one."""
        return unit_vectors(self.lat, self.lon)

    @once_per_log
    def nearest(self, count: int) -> np.ndarray:
        """The (n_pois, at most count) POIs nearest to each, itself among them. One without a position gets -1."""
        return nearest_points(self.points, np.arange(len(self)), count)

    @summary
    def category_tags(self) -> Ragged:
        """Each category's tags, which are the numbers of its names between `|`. A last, empty list is for "none"."""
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
        """The number of distinct single names among the categories."""
        return int(self.category_tags.values.max(initial=-1)) + 1


@dataclass(frozen=True, eq=False)
class Checkins:
    """A log of check-ins, held as (rows,) arrays. Compare rows by number, never by time, since equal times occur.

    A row number belongs to one log. The training rows are not always the first rows of `Queries.log`, so a row number
    of one must not be used in the other. Users, POIs and categories have the same numbers in both.
    """

    user: np.ndarray
    """Users seen in training are numbered below `n_users`. Others follow, by the time at which they appear."""
    poi: np.ndarray
    """The POI's position in the catalogue, or `n_pois` for any POI outside it."""
    category: np.ndarray
    """The row's own category, or `n_categories` if it has none or one that was not seen in training."""
    time: np.ndarray
    """The time in Unix seconds."""
    local_time: np.ndarray
    """The time in Unix seconds, plus the offset of the local clock."""
    lat: np.ndarray
    lon: np.ndarray
    """`lat` and `lon` hold the row's own position in degrees, or NaN."""
    catalogue: Catalogue
    n_users: int
    friends: np.ndarray
    """The (pairs, 2) friendships of training users, each once. `strict` keeps only those known to be from training."""
    openers_are_targets: bool
    """Whether the protocol asks for the first check-in of a trajectory."""
    vocabulary: Vocabulary = field(default_factory=Vocabulary)
    """The data's own ids of the users and the catalogue's POIs, and those POIs' names."""
    given_openers: np.ndarray | None = None
    """Whether each row begins a trajectory, if the data has trajectory ids and the protocol uses them."""

    def __post_init__(self) -> None:
        freeze_fields(self)

    def __deepcopy__(self, copies: object) -> Checkins:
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

    def head(self, rows: int) -> Checkins:
        """The first rows, copied, so that nothing leads from them to the later ones."""
        return self.take(slice(rows))

    def take(self, rows: slice | np.ndarray) -> Checkins:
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

    def to_pyg(self) -> HeteroData:
        """The users, POIs and categories as a torch-geometric graph. It needs the extra `graph`.

        The node types are `user`, `poi` and `category`, numbered as they are here. `graph["poi"].pos` holds the
        (n_pois, 2) latitudes and longitudes, or NaN. Each type of edge has an `edge_index` and an `edge_weight`:

            ("user", "visits", "poi") and ("poi", "rev_visits", "user")                 the number of check-ins
            ("poi", "leads_to", "poi")                                                  the number of `transitions`
            ("poi", "belongs_to", "category") and ("category", "rev_belongs_to", "poi") 1
            ("user", "friend_of", "user"), in both directions                           1

        A type for which the data has no edges is present, and empty.
        """

        return hetero_graph(self)

    @summary
    def hour(self) -> np.ndarray:
        """Each row's local hour, from 0 to 23."""
        return self.local_time % DAY_SECONDS // 3600

    @summary
    def weekday(self) -> np.ndarray:
        """Each row's local weekday. Monday is 0."""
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
        """For each row, the same user's previous row, or -1 for the user's first."""
        return previous_rows(self.user)

    @summary
    def opens_trajectory(self) -> np.ndarray:
        """Whether each row begins a trajectory. A user's first row always does.

        Otherwise `given_openers` decides, if there are any, and without them a gap of over 24 hours does.
        """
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
        """The sparse (n_users, n_pois) counts of training users' check-ins at catalogue POIs."""
        known = (self.poi < self.n_pois) & (self.user < self.n_users)
        pairs = (self.user[known], self.poi[known])
        return sparse.csr_array((np.ones(known.sum(), np.float32), pairs), shape=(self.n_users, self.n_pois))

    @summary
    def visited(self) -> sparse.csr_array:
        """The sparse (n_users, n_pois) matrix that has 1 where a user has visited a POI."""
        return self.visit_counts.sign()

    @summary
    def popularity(self) -> np.ndarray:
        """The (n_pois,) numbers of check-ins at the catalogue's POIs."""
        return np.bincount(self.poi, minlength=self.n_pois + 1)[:-1]

    @summary
    def visitors(self) -> np.ndarray:
        """The (n_pois,) numbers of distinct training users at the catalogue's POIs."""
        return np.bincount(self.visited.indices, minlength=self.n_pois)

    def transitions(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows before, and the rows after, each step of one user from a catalogue POI to a catalogue POI."""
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
    """Whether each row is its user's first, or follows a gap of over 24 hours."""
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
