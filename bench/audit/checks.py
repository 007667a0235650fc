"""The checks themselves. They fit the model several times, briefly, on the planted town."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from bench.audit.finding import Finding
from bench.audit.tampering import TAMPERINGS, Tampering, tampered
from bench.audit.town import planted_town
from bench.evaluate.harness import Harness
from bench.evaluate.metrics import PRIMARY
from bench.evaluate.scoring import score_matrix, score_pairs
from bench.kit import Checkins, Context, Model, Queries, Settings
from bench.protocol.cases import Problem, make_problem
from bench.protocol.negatives import Pairs
from bench.protocol.options import FITTED_FOR, Protocol
from bench.protocol.pipelines import TEST
from bench.registry.description import build_retriever

_PROBES, _BATCH = 8, 24
_LEARNING_EPOCHS, _BRIEF_EPOCHS, _BATCH_SIZE = 12, 1, 128
_MARGIN = 1.3
_TOLERANCE = 1e-4


def audit(model: Model) -> Iterator[Finding]:
    """Check an unfitted model. Its `epochs` and `batch_size`, if it has them, are scaled to the town."""
    main = FITTED_FOR[model.tasks[0]]
    for task, target_time in (("next", False), ("next", True), ("topk", False)):
        trial = _Trial(model, task, Protocol(min_poi_checkins=2, target_time=target_time))
        checks: dict[str, Callable[[], str]] = {"fits, and answers every query": trial.answers}
        if task == main and not target_time:
            checks["learns a planted pattern"] = trial.learns
        checks["does not depend on the batch"] = trial.ignores_batch
        if task == "next":
            checks |= {each.check: partial(trial.ignores, each) for each in TAMPERINGS}
        else:
            checks["scores pairs as it ranks them"] = trial.pairs_agree
        if not target_time:
            checks["repeats with its seed, whatever the test rows hold"] = trial.repeats
        for position, (check, perform) in enumerate(checks.items()):
            try:
                fault = perform()
            except Exception as error:
                fault = f"It raised {type(error).__name__}: {error}"
            yield Finding(check, f"{task}, told the time" if target_time else task, not fault, fault)
            if fault and position == 0:
                break


@dataclass
class _Trial:
    """Each check returns what went wrong, or nothing."""

    model: Model
    task: str
    protocol: Protocol

    @cached_property
    def problem(self) -> Problem:
        return make_problem(planted_town(), self.protocol, self.task)

    @cached_property
    def fitted(self) -> Model:
        return self._fit(self.problem, _BRIEF_EPOCHS).model

    def answers(self) -> str:
        Harness(self.fitted, self.problem).grade()
        return ""

    def learns(self) -> str:
        metric, personal = PRIMARY[self.task], self.model.personalised
        reference = Harness(_Reference(personal), self.problem)
        reference.fit(0)
        bar = reference.measure(self.problem.test)[metric]
        # A few epochs usually do. A slow learner gets all its own before it is failed.
        for epochs in (_LEARNING_EPOCHS, max(getattr(self.model.settings, "epochs", 0), _LEARNING_EPOCHS)):
            reached = self._fit(self.problem, epochs).measure(self.problem.test)[metric]
            if reached >= _MARGIN * bar:
                return ""
        return (
            f"In a town where everyone keeps to one neighbourhood, its {metric} is {reached:.3f}. It should be "
            f"{_MARGIN} times the {bar:.3f} of {'the most visited places' if personal else 'guessing'}."
        )

    def ignores_batch(self) -> str:
        queries = self._spread(_BATCH)
        alone = np.concatenate([score_matrix(self.fitted, queries[at : at + 1]) for at in range(len(queries))])
        shuffled = np.random.default_rng(0).permutation(len(queries))
        for size, order in ((7, np.arange(len(queries))), (len(queries), shuffled)):
            batches = (queries[order[at : at + size]] for at in range(0, len(order), size))
            together = np.concatenate([score_matrix(self.fitted, batch) for batch in batches])
            if gap := _gap(alone[order], together):
                return (
                    f"A query's scores differ by up to {gap:.3g} between being scored alone and in a batch of {size}."
                )
        return ""

    def ignores(self, tampering: Tampering) -> str:
        probes = self._spread(_PROBES)
        queries = [probes[at : at + 1] for at in range(len(probes))]
        gaps = [
            _gap(score_matrix(self.fitted, query), score_matrix(self.fitted, tampered(query, tampering)))
            for query in queries
        ]
        if not any(gaps):
            return ""
        return (
            f"Its scores changed, by up to {max(gaps):.3g} and for {np.count_nonzero(gaps)} of {len(gaps)} queries, "
            f"when {tampering.change}."
        )

    def pairs_agree(self) -> str:
        queries, pairs = self.problem.test.queries, self.problem.test.pairs
        assert pairs is not None
        if self.model.retriever():
            return self._reranker_agrees()
        drawn = pairs.poi >= 0
        ranked = score_matrix(self.fitted, queries)[pairs.query[:, None], pairs.poi]
        gap = _gap(ranked[drawn], score_pairs(self.fitted, queries, pairs)[drawn])
        return f"`score_pairs` and `score` differ by up to {gap:.3g} on the same pair." if gap else ""

    def repeats(self) -> str:
        split = self.problem.split
        noisy = make_problem(planted_town(split.log.time[split.starts[TEST]]), self.protocol, self.task)
        queries = self.problem.validation.sample(_BATCH).queries
        gap = _gap(score_matrix(self.fitted, queries), score_matrix(self._fit(noisy, _BRIEF_EPOCHS).model, queries))
        return (
            f"Two fits with the same seed and training rows give scores up to {gap:.3g} apart. Draw random numbers "
            "from `context.rng` or torch's own generator, and none while scoring."
        ) * bool(gap)

    def _reranker_agrees(self) -> str:
        """A re-ranker scores only its short list, so there the two orders must agree."""
        query = self.problem.test.queries[:1]
        best = np.argsort(-score_matrix(self.fitted, query)[0], kind="stable")[:3]
        scores = score_pairs(self.fitted, query, Pairs(np.zeros(1, int), best[None]))
        return "`score_pairs` orders its top three otherwise than `score`." * bool(np.diff(scores).max() > _TOLERANCE)

    def _spread(self, count: int) -> Queries:
        return self.problem.test.sample(count).queries

    def _fit(self, problem: Problem, epochs: int) -> Harness:
        settings = self.model.settings
        sized = {"epochs": epochs, "batch_size": min(getattr(settings, "batch_size", 1), _BATCH_SIZE)}
        known = type(settings).model_fields
        model = type(self.model)(settings.model_copy(update={key: sized[key] for key in sized if key in known}))
        harness = Harness(model, problem, retriever=build_retriever(model))
        harness.fit(0)
        return harness


class _Reference(Model):
    """The best that can be done without telling users apart; or guessing."""

    def __init__(self, informed: bool) -> None:
        super().__init__(Settings())
        self._informed = informed

    def fit(self, train: Checkins, context: Context) -> None:
        self._scores = train.popularity * self._informed

    def score(self, queries: Queries) -> np.ndarray:
        return np.tile(self._scores, (len(queries), 1))


def _gap(expected: np.ndarray, found: np.ndarray) -> float:
    """The largest difference between two arrays of scores, or 0 if rounding can explain it."""
    differs = expected != found
    gap = np.abs(expected[differs] - found[differs]).max(initial=0)
    return float(gap) if gap > _TOLERANCE * np.abs(expected[np.isfinite(expected)]).max(initial=0) else 0
