"""What is stored: each set of test queries, and a result for each model and seed on it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from bench.protocol.problem import Problem
from bench.protocol.protocol import ProtocolKey
from bench.registry.files import differing

_OWN_CORE_RATIO, _OWN_CORE_SECONDS = 1.1, 0.5


@dataclass(frozen=True, eq=False)
class TestSet:
    """What the results of one leaderboard share. It holds no id, place or time of any check-in."""

    __test__ = False  # Otherwise pytest would collect it by its name.

    id: str
    dataset: str
    origin: str
    data_digest: str
    protocol: str
    pipeline: str
    min_poi_checkins: int
    target_time: bool
    task: str
    n_pois: int
    test_period: list[str]
    """Its first and last day, in UTC."""
    user: np.ndarray
    """For each query, an anonymous number."""
    query: np.ndarray
    """For each target, its query."""
    reachable: np.ndarray
    """For each target, whether it is in the catalogue."""
    slice_names: list[str] = field(default_factory=list)
    slices: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), bool))
    """(slices, targets)."""
    problem: str = ""
    """The digest of the problem that these queries last stood in. A result of another problem is outdated."""
    core: int = 0
    negatives: int = 0
    folds: int = 1
    split_digest: str = ""
    looks_ahead: bool = False
    fold: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int8))
    """For each query, its fold, if there are several."""

    @property
    def target_fold(self) -> np.ndarray:
        """For each target, its fold."""
        return self.fold[self.query] if self.folds > 1 else np.zeros(len(self.query), np.int8)

    def asks_the_same_as(self, other: TestSet) -> bool:
        """Whether their results can share a table, whatever the data was called."""
        is_same_problem = bool(self.problem) and (self.problem, self.task) == (other.problem, other.task)
        return self.id == other.id or is_same_problem


@dataclass(frozen=True, eq=False)
class Result:
    """One model, task and seed. docs/results.md explains the fields."""

    model: str
    dataset: str
    protocol: str
    task: str
    seed: int
    status: Literal["ok", "failed", "skipped"]
    label: str = ""
    reason: str = ""
    traceback: str = ""
    target_time: bool = False
    core: int = 0
    negatives: int = 0
    folds: int = 1
    looks_ahead: bool = False
    external: bool = False
    """Whether its predictions were made outside poimark, where no leak check can reach."""
    queries: int | None = None
    targets: int | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    validation: dict[str, float] = field(default_factory=dict)
    beyond: dict[str, float] = field(default_factory=dict)
    threshold: float | None = None
    fold_thresholds: list[float] = field(default_factory=list)
    """For `ctr` with several folds, each one's threshold."""
    published: dict[str, float] = field(default_factory=dict)
    preset: str = "default"
    settings: dict[str, Any] = field(default_factory=dict)
    changed: dict[str, Any] = field(default_factory=dict)
    note: str = ""
    paper_name: str = ""
    """For a user's model, the `title` that it declares."""
    tuning: dict[str, Any] = field(default_factory=dict)
    """The `study`, `trials` and `seconds` behind the settings, if they were tuned."""
    epochs: int | None = None
    best_epoch: int | None = None
    history: list[dict[str, Any]] = field(default_factory=list)
    """For each epoch, its loss, its validation figure, and whatever else the model logged."""
    seconds_per_epoch: float | None = None
    prepare_seconds: float | None = None
    train_seconds: float | None = None
    fit_seconds: float | None = None
    cpu_seconds: float | None = None
    threads: int | None = None
    score_seconds: float | None = None
    guard_seconds: float | None = None
    latency_ms: float | None = None
    parameters: int | None = None
    peak_memory_mb: float | None = None
    peak_device_memory_mb: float | None = None
    beside_others: bool = False
    """Whether other jobs ran at the same time, and so may have slowed this one."""
    device: str = "cpu"
    precision: str = ""
    """Of matrix products in training. It is empty in results from before it was recorded."""
    hardware: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    commit: str = ""
    problem: str = ""
    code: str = ""
    """A hash of the declared versions."""
    fingerprint: str = ""
    """A hash of the model's source. It is not keyed, and serves to point out an edit to one of our models."""
    source: str = ""
    from_class: bool = False
    """Whether the model was given as a class. `fingerprint` is then a hash of its code."""
    files: dict[str, str] = field(default_factory=dict)
    """For a user's model, the hash of each file that its process read."""
    retriever: str = ""
    leak_guard: Literal["", "passed", "off"] = ""
    job_key: str = ""
    """Covers all that is known to decide the numbers before the job runs, but for the seed."""
    revision: int = 0
    """It rises when `--force` gives other numbers than were stored, so that the earlier seeds are not pooled."""
    key: str = ""
    """The job's key, with the files and the revision."""
    board: str = ""
    """The id of its test set."""
    recorded: str = ""
    reused: bool = False
    ranks: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))
    """For each target of the test set, its rank, or `MISS`."""
    pair_scores: np.ndarray = field(default_factory=lambda: np.zeros((0, 4)))
    """For `ctr`, each target's score and those of its three negatives."""
    user_sums: np.ndarray = field(default_factory=lambda: np.zeros(0))
    """What `beyond` is made of, by user."""

    @property
    def title(self) -> str:
        return _title(self.model, self.label)

    @property
    def may_be_slowed(self) -> bool:
        """Whether it ran beside other jobs, and its CPU time does not show that it had a core to itself."""
        if not self.beside_others or self.threads != 1 or self.device != "cpu":
            return self.beside_others
        return (self.fit_seconds or 0) > _OWN_CORE_RATIO * (self.cpu_seconds or 0) + _OWN_CORE_SECONDS

    def pools_with(self, other: Result) -> bool:
        """Whether the two differ in nothing but their seeds."""
        if not self.job_key:
            return self.key == other.key
        is_same_job = (self.job_key, self.revision) == (other.job_key, other.revision)
        return is_same_job and not differing(self.files, other.files)


@dataclass(frozen=True)
class Tuning:
    """What a study has found so far. `run` reads this, and never opens the study."""

    study: str
    model: str
    label: str
    preset: str
    dataset: str
    data_digest: str
    protocol: str
    min_poi_checkins: int
    target_time: bool
    task: str
    metric: str
    code: str
    history: list[dict[str, Any]]
    """Each finished trial's `number`, `state`, `value`, `seconds` and `settings`, or the `reason` why it failed."""
    best_trial: int
    best_value: float
    best_settings: dict[str, Any]
    """Those that were searched or pinned."""
    default_settings: dict[str, Any]
    default_value: float | None
    on_edge: dict[str, str]
    """For each best setting at an end of its range, `lower` or `upper`."""
    importance: dict[str, float]
    recorded: str
    pinned: dict[str, Any] = field(default_factory=dict)
    """The settings that were held at a value of the user's. The study serves only runs that have these values."""
    source: str = ""
    files: dict[str, str] = field(default_factory=dict)
    core: int = 0
    negatives: int = 0
    folds: int = 1
    split_digest: str = ""

    @property
    def title(self) -> str:
        return _title(self.model, self.label)

    @property
    def effort(self) -> dict[str, Any]:
        seconds = sum(trial["seconds"] for trial in self.history)
        completed = sum(trial["state"] == "complete" for trial in self.history)
        return {"study": self.study, "trials": len(self.history), "completed": completed, "seconds": seconds}


def _title(model: str, label: str) -> str:
    return f"{model} ({label})" if label else model


def protocol_of(record: TestSet | Tuning) -> ProtocolKey:
    options = (record.min_poi_checkins, record.target_time, record.core, record.negatives, record.folds)
    return ProtocolKey(record.protocol, *options, record.split_digest)


def key_fields(key: ProtocolKey) -> dict[str, Any]:
    """The fields in which a test set or a study keeps its protocol."""
    return {"protocol" if name == "name" else name: value for name, value in vars(key).items()}


def protocol_fields(folds: Sequence[Problem]) -> dict[str, Any]:
    """The fields in which a result names its protocol."""
    fields = key_fields(folds[0].split.protocol)
    named = {name: fields[name] for name in ("protocol", "target_time", "core", "negatives", "folds")}
    return named | {"looks_ahead": any(fold.split.looks_ahead for fold in folds)}


def question_of(test_set: TestSet) -> tuple[str, ProtocolKey, str]:
    """What stays the same when the data or the code of a split changes."""
    return test_set.dataset, protocol_of(test_set), test_set.task


def plain_fields(record: TestSet | Result | Tuning) -> dict[str, Any]:
    """The fields that are JSON."""
    return {name: value for name, value in vars(record).items() if not isinstance(value, np.ndarray)}
