"""The one interface that every model has."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from pydantic import BaseModel, ConfigDict
lazy from torch import Tensor

from bench.kit.checkins import Checkins
from bench.kit.context import Context
from bench.kit.exhibits import Exhibit
from bench.kit.queries import Queries

if TYPE_CHECKING:
    from optuna import Trial as Trial
else:
    Trial = Any  # Optuna is slow to import, and only tuning needs it.

type Scores = np.ndarray | Tensor


class Settings(BaseModel):
    """A model's typed, frozen settings.

    The values in the class are the `default` preset, except where a `tuned-defaults.json` beside the model's file
    overrides them. `python -m bench list MODEL` shows the values that a run uses.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    paper: ClassVar[Mapping[str, Any]] = {}
    """The settings in which the `paper` preset differs from the values in the class."""

    @classmethod
    def suggest(cls, trial: Trial) -> dict[str, Any]:
        """The search space: draw the settings that are worth tuning."""
        return {}


class Model(ABC):
    """Scores every catalogue POI for a query. Masking, ties and metrics are the harness's business.

    A subclass names its settings by annotating `settings`. The registry reads `tasks`, `title`, `version` and the
    docstring's first line without importing the file, so write them as literals.
    """

    settings: Settings

    tasks: ClassVar[tuple[str, ...]] = ("next", "topk", "ctr")
    """The tasks that `--all` enters it in, its main one first. It can be asked to run on any."""
    title: ClassVar[str] = ""
    """Its name as a paper prints it, such as "LightGCN", for LaTeX tables."""
    version: ClassVar[int] = 0
    """A model that ships with poimark raises it whenever its scores change. Users' models need none."""
    cost: ClassVar[float] = 60
    """Rough seconds for one job on NYC with two cores. It orders the jobs and feeds the time left."""
    in_all: ClassVar[bool] = True
    """False for a model too slow for `--all`, which then lists it as skipped."""
    uses_gpu: ClassVar[bool] = True
    """False for a model that computes on the CPU whatever the device, and whose results therefore serve any."""
    needs_coordinates: ClassVar[bool] = False
    """Whether the model is skipped on data without positions."""
    personalised: ClassVar[bool] = True
    """False for a model that gives everyone the same answer."""
    reads_present: ClassVar[tuple[str, ...]] = ()
    """The tasks in which it ranks by `queries.present`. In others, `recommend` adjusts its order for place and time."""
    published: ClassVar[Mapping[str, Mapping[str, float]]] = {}
    """For a user's model, figures from its paper by dataset and metric, shown under the `published` protocol."""
    published_with_target_time: ClassVar[bool] = False
    """Whether those figures were reached with the target's time known. They then stand under `--target-time` alone."""
    ablations: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """For `ablate`: each variant's name, and the settings that it changes."""
    sweeps: ClassVar[Mapping[str, Mapping[str, Sequence[Any]]]] = {}
    """For `sweep`: each one's name, and its settings' values. A setting with one value is pinned."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @abstractmethod
    def fit(self, train: Checkins, context: Context) -> None:
        """Learn from the training rows."""

    @abstractmethod
    def score(self, queries: Queries) -> Scores:
        """Return (queries, n_pois) scores, higher being better. A row may not depend on the other queries."""

    def score_pairs(self, queries: Queries, query: np.ndarray, poi: np.ndarray) -> Scores:
        """The score of `poi[i]` for `queries[query[i]]`. Override it if that is cheaper than `score`."""
        return self.score(queries)[query, poi]

    def explain(self, queries: Queries, query: np.ndarray, poi: np.ndarray) -> list[str]:
        """Why `poi[i]` suits `queries[query[i]]`, in words for that user. "" leaves it to `recommend`."""
        return [""] * len(poi)

    def weigh_reasons(self, queries: Queries, query: np.ndarray, poi: np.ndarray) -> Mapping[str, np.ndarray]:
        """How much each kind of evidence raised each pair's score. `recommend` shows the largest that are true."""
        return {}

    def exhibits(self, train: Checkins, query: Queries) -> Sequence[Exhibit]:
        """What the report shows of the fitted model. `query` holds one test query, for a case study."""
        return ()

    def note(self) -> str:
        """How the model, with these settings, departs from its paper. Its table row says this."""
        return ""

    def retriever(self) -> str:
        """For a re-ranker, the registered model whose scores it wants as `context.retrieve`."""
        return ""

    def cannot_run(self, train: Checkins) -> str:
        """Why the model has to be skipped on this data, or empty text if it can run."""
        if self.needs_coordinates and np.isnan(train.catalogue.lat).all():
            return "it needs coordinates."
        return ""

    def memory_bytes(self, train: Checkins) -> int:
        """Roughly what a fit needs beyond the data: by default, embeddings with their gradients and Adam's state."""
        width = getattr(self.settings, "width", None)
        return 16 * (train.n_users + train.n_pois) * (width if isinstance(width, int) else 1)

    def count_parameters(self) -> int:
        """The number of learned values."""
        return 0


def join_notes(notes: Mapping[str, object]) -> str:
    """Join the texts whose values are true into one note, for `Model.note`."""
    return "; ".join(text for text, applies in notes.items() if applies)
