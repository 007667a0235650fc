"""A protocol is filters, a splitter, rules for targets, and candidates."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

from scipy import sparse

from bench.data.datasets import Dataset
from bench.errors import InputError
from bench.protocol.candidates import sample_candidates
from bench.protocol.evaluation_set import EvaluationSet
from bench.protocol.filters import drop_repeats, keep_core
from bench.protocol.rows import Rows
from bench.protocol.tasks import Task

MAX_FOLDS = 50
MAX_NEGATIVES = 10_000


@dataclass(frozen=True)
class Targets:
    """Which held-out check-ins are asked for. By default, all are but each user's first."""

    first_of_trajectory: bool = True
    """Whether `next` asks for the first check-in of a trajectory."""
    only_last_of_trajectory: bool = False
    """Whether `next` asks only for the last one. Epochs and settings are still chosen on all."""
    unseen: bool = True
    """Whether users and POIs that training lacks are asked for. Such a POI is a miss for every model."""


@dataclass(frozen=True)
class ProtocolKey:
    """A protocol's name and options as plain values. Results and studies are stored under it."""

    name: str
    min_poi_checkins: int
    target_time: bool = False
    core: int = 0
    negatives: int = 0
    folds: int = 1
    split_digest: str = ""
    """A hash of the split itself, if it does not follow from the check-ins and the other fields."""

    @property
    def identity(self) -> dict[str, Any]:
        """The fields that are hashed. An option that is not used is left out, so a new one renames nothing stored."""
        unused = asdict(ProtocolKey(self.name, self.min_poi_checkins))
        always = ("name", "min_poi_checkins", "target_time")
        return {name: value for name, value in asdict(self).items() if name in always or value != unused[name]}

    @property
    def title(self) -> str:
        """The name, with the options that make a leaderboard of their own."""
        words = [self.name]
        if self.folds > 1:
            words.append(f"{self.folds} folds")
        if self.core:
            words.append(f"{self.core}-core")
        if self.negatives:
            words.append(f"{self.negatives:,} sampled negatives")
        return ", ".join(words)


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """How a dataset becomes training rows, queries and targets. `name`, `summary` and `split` are required.

    Whatever it returns, models are fitted on training rows alone, and a query sees only rows before its target.
    """

    name: str
    summary: str
    split: Callable[[Rows], Any]
    """It gives each row's part: `TRAIN`, `VALIDATION`, `TEST` or `UNUSED`. A list of such arrays makes folds."""
    filters: Sequence[Callable[[Rows], None]] = (drop_repeats,)
    """They are applied in order before the split, and call `rows.drop`."""
    targets: Targets = Targets()
    candidates: Callable[[EvaluationSet], sparse.csr_array] | None = None
    """It gives the (queries, POIs) places among which each query's targets are ranked. By default, that is all."""
    min_poi_checkins: int = 5
    """The number of training check-ins that puts a POI in the catalogue."""
    method: str = ""
    """How it splits, in the few words that tables show. The summary serves if this is empty."""
    looks_ahead: bool = False
    """Whether its filters count later check-ins. A split that trains on rows later than its tests is noticed anyway."""
    caveats: Mapping[str, str] = field(default_factory=dict)
    """For each task that needs one, a sentence for the footer of its tables."""
    keeps_undated_friends: bool = False
    uses_split_column: bool = False
    uses_trajectory_ids: bool = False
    follows_from_checkins: bool = False
    """Whether the same check-ins always get the same split. If not, each split has a leaderboard of its own."""
    is_as_in_papers: bool = False
    """Whether it is the papers' own split and catalogue, so that their figures may stand beside ours."""
    adapt: Callable[[Protocol, Dataset, Task], Protocol] | None = None
    """For a protocol that depends on the dataset, the task or its options: it returns the one to apply."""

    folds: int | None = None
    """For a protocol that takes `--folds`, their number. `with_options` sets this and the fields below."""
    target_time: bool = False
    core: int = 0
    negatives: int = 0

    def with_options(
        self,
        *,
        min_poi_checkins: int | None = None,
        target_time: bool = False,
        core: int | None = None,
        negatives: int | None = None,
        folds: int | None = None,
    ) -> Protocol:
        """The protocol with the command line's options. None leaves one as it is."""
        _check_range("--min-poi-checkins", min_poi_checkins)
        _check_range("--core", core)
        _check_range("--negatives", negatives, MAX_NEGATIVES)
        _check_range("--folds", folds, MAX_FOLDS)
        if folds is not None and self.folds is None:
            raise InputError(f"The protocol {self.name} takes no --folds. For several test periods, use rolling.")
        has_own_catalogue = min_poi_checkins in (None, self.min_poi_checkins)
        return replace(
            self,
            min_poi_checkins=min_poi_checkins or self.min_poi_checkins,
            target_time=target_time or self.target_time,
            core=core or self.core,
            negatives=negatives or self.negatives,
            folds=folds or self.folds,
            is_as_in_papers=self.is_as_in_papers and has_own_catalogue and not core and not negatives,
        )

    def applied_to(self, dataset: Dataset, task: Task) -> Protocol:
        """The protocol for this dataset and task, with its options turned into filters and candidates."""
        protocol = self.adapt(self, dataset, task) if self.adapt else self
        if task.asks_for_new_pois:
            protocol = replace(protocol, target_time=False)
        if self.core:
            filters: list[Callable[[Rows], None]] = [*protocol.filters, partial(keep_core, least=self.core)]
            protocol = replace(protocol, filters=filters, looks_ahead=True)
        if self.negatives:
            protocol = replace(protocol, candidates=partial(sample_candidates, negatives=self.negatives))
        return protocol


def _check_range(option: str, value: int | None, most: int | None = None) -> None:
    if value is None:
        return
    if value < 1:
        raise InputError(f"{option} must be at least 1, not {value}.")
    if most is not None and value > most:
        raise InputError(f"{option} must be at most {most:,}, not {value:,}.")
