"""How many jobs a machine should run at once, when the user has not said.

One job on each core does more than one job on all of them, and loses less when something else wants a core.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from bench.kit import Checkins
from bench.run.memory import free_memory_bytes
from bench.run.plan import Job

_BASE_BYTES = 1 << 30
_BYTES_PER_CHECKIN = 1000
_MAX_DENSE_SIDE = 20_000


@dataclass(frozen=True)
class Workload:
    jobs: Sequence[Job]
    repeats: int = 1
    """How often each job is fitted, as in tuning."""

    def jobs_at_once(self, cores: int) -> int:
        """A user's model runs alone, since it may need all the memory, or write to files of its own."""
        if not self.jobs or not all(job.model.spec.is_ours and job.info.in_all for job in self.jobs):
            return 1
        # Beside a few short jobs, a long one is better off with all the threads.
        longest = max(job.info.cost for job in self.jobs)
        useful = round(self.repeats * sum(job.cost for job in self.jobs) / longest)
        fitting = free_memory_bytes() // max(_generous_bytes(job.folds[-1].train) for job in self.jobs)
        return max(min(cores, useful, fitting), 1)


def _generous_bytes(train: Checkins) -> int:
    """Enough for any of our models, including those that keep a dense matrix of users or of POIs."""
    side = min(train.n_users, train.n_pois, _MAX_DENSE_SIDE)
    return _BASE_BYTES + _BYTES_PER_CHECKIN * len(train) + 16 * side**2
