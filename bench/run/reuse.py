"""Finding the stored results that answer a job, on any test set that asks the same."""

from bench.registry.files import are_found_here
from bench.run.plan import Job
from bench.run.records import Result, TestSet
from bench.run.store import Store


def stored_seeds(job: Job, task: str, stores: list[Store]) -> list[tuple[Store, TestSet, Result]]:
    """The results of any seed that this job's code would give again. Those with its label come first."""
    spec = job.model.spec
    key = job.key(task)
    found = [
        (store, test_set, result)
        for store in stores
        for test_set in store.test_sets()
        if (test_set.problem, test_set.task) == (job.digest, task)
        for result in store.results(test_set, spec.name)
        if result.job_key == key
    ]
    verified: dict[str, bool] = {}
    for _, _, result in found:
        if result.key not in verified:
            verified[result.key] = are_found_here(result.files, spec)
    found = [each for each in found if verified[each[2].key]]
    newest = max((result.revision for _, _, result in found), default=0)
    current = [each for each in found if each[2].revision == newest]
    return sorted(current, key=lambda each: each[2].label != job.label)
