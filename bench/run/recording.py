"""Turning a job's fits into stored results, and finding those that are stored already."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from bench.data.hashing import digest
from bench.evaluate.evaluation import evaluate
from bench.registry.files import differing, import_path
from bench.run.exhibits import dataset_statistics_of
from bench.run.job import Fitted
from bench.run.machine import current_commit
from bench.run.plan import Job
from bench.run.pooling import pooled_costs, with_evaluations
from bench.run.records import Result, TestSet
from bench.run.reuse import stored_seeds
from bench.run.saved_lists import SavedLists, lists_with_ids
from bench.run.store import Store, now


class Recorder:
    def __init__(
        self, test_sets: dict[str, TestSet], store: Store, study_store: Store | None = None, save_top: int = 0
    ) -> None:
        """With a `study_store`, results go there, and stay off the leaderboards of `store`."""
        self._test_sets, self._save_top = test_sets, save_top
        self.store = study_store or store
        self._stores = [store] if study_store is None else [study_store, store]
        self._lists = SavedLists(self.store)
        self.is_leaderboard = study_store is None
        """Only leaderboards show exhibits and the statistics of the data."""
        self._warn = cache(logging.getLogger("poimark").warning)

    def results_of(self, job: Job, fits: Sequence[Fitted], beside_others: bool) -> list[Result]:
        """One for each task that the fits answer, whether it was asked for or not."""
        evaluations = [evaluate(fit.predictions, fold) for fit, fold in zip(fits, job.folds, strict=True)]
        files = {name: found for fit in fits for name, found in fit.files.items()}
        earlier = [job.info.files, *(fit.files for fit in fits)]
        for name in (name for others in earlier for name in differing(files, others)):
            self._warn(f"{name} was edited during this run. Seeds from before and after the edit are not pooled.")
        fields = pooled_costs(fits) | {"recorded": now(), "commit": current_commit(), "beside_others": beside_others}
        if not job.model.spec.is_ours:
            fields |= {"files": files | import_path(), "leak_guard": "passed" if job.is_guarded else "off"}
        results = []
        for task in evaluations[0]:
            result = job.result(task, status="ok", **fields)
            result = with_evaluations(result, [each[task] for each in evaluations], job.folds, self._test_sets[task])
            results.append(replace(result, **job.wording(task, result.metrics)))
        return results

    def save(self, job: Job, result: Result, fits: Sequence[Fitted]) -> Result:
        """Store the result, and return it with its key."""
        test_set = self._test_sets[result.task]
        revision = self._revision(job, result)
        result = replace(result, revision=revision, key=digest(result.job_key, result.files, revision))
        self.store.save(test_set, result)
        self._save_dataset_statistics(job, test_set)
        if result.task != job.fitted_for:
            return result
        if fits[-1].exhibits_fault:
            self._warn(f"The exhibits of {result.model} failed. Its results are kept.\n{fits[-1].exhibits_fault}")
        if fits[-1].exhibits:
            self.store.save_exhibits(test_set, result, fits[-1].exhibits)
        if self._save_top:
            rankings = [fit.predictions.test for fit in fits if fit.predictions.test]
            self._lists.save(result, lists_with_ids(job.dataset, job.folds, rankings, self._save_top), self._save_top)
        return result

    def reuse(self, job: Job) -> list[Result]:
        """The job's stored results, which now stand on its test sets. There are none unless every task has one."""
        found = []
        for task in job.tasks:
            twins = [each for each in stored_seeds(job, task, self._stores) if self._serves(job, each[2])]
            found += twins[:1]
        if len(found) < len(job.tasks):
            return []
        return [self._show_again(job, *each) for each in found]

    def _serves(self, job: Job, stored: Result) -> bool:
        if stored.seed != job.seed or (job.is_guarded and stored.leak_guard != "passed"):
            return False
        if self._save_top and stored.task == job.fitted_for:
            return self._lists.length(replace(stored, board=self._test_sets[stored.task].id)) >= self._save_top
        return True

    def _show_again(self, job: Job, source: Store, stored_test_set: TestSet, stored: Result) -> Result:
        test_set = self._test_sets[stored.task]
        wording: dict[str, Any] = job.wording(stored.task, stored.metrics) | {"board": test_set.id}
        result = replace(stored, **wording)
        is_reworded = any(getattr(stored, name) != value for name, value in wording.items())
        if is_reworded or not self._is_shown(test_set, result):
            result = replace(result, recorded=now())
            self.store.save(test_set, result)
            if self.is_leaderboard and (exhibits := source.exhibits(stored_test_set, stored)):
                self.store.save_exhibits(test_set, result, exhibits)
            self._save_dataset_statistics(job, test_set)
        if job.model.spec.is_ours and stored.fingerprint != job.model.fingerprint:
            self._warn(
                f"The source of {stored.model} has changed since its result was stored, but its `version` has "
                "not, so the result is reused. If you have changed its arithmetic, raise its `version`."
            )
        return replace(result, reused=True)

    def _revision(self, job: Job, result: Result) -> int:
        """That of the stored seeds; or the next, if this seed is among them with other predictions."""
        stored = [each for _, _, each in stored_seeds(job, result.task, self._stores)]
        if not stored:
            return 0
        has_moved = any(not _predict_alike(each, result) for each in stored if each.seed == job.seed)
        return stored[0].revision + has_moved

    def _is_shown(self, test_set: TestSet, result: Result) -> bool:
        """A row shows what was asked for last, even if that was computed earlier."""
        row = [other for other in self.store.results(test_set, result.model) if other.label == result.label]
        is_stored = any((other.key, other.seed) == (result.key, result.seed) for other in row)
        return is_stored and max(row, key=lambda other: other.recorded).pools_with(result)

    def _save_dataset_statistics(self, job: Job, test_set: TestSet) -> None:
        if self.is_leaderboard and not self.store.dataset_statistics(test_set):
            self.store.save_dataset_statistics(test_set, dataset_statistics_of(job.folds[-1]))


def _predict_alike(one: Result, other: Result) -> bool:
    return np.array_equal(one.ranks, other.ranks) and np.array_equal(one.pair_scores, other.pair_scores, equal_nan=True)
