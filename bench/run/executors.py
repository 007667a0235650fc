"""Where work is done: on this machine, or on a cluster."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent import futures
from dataclasses import dataclass
from typing import Any

from bench.errors import InputError
from bench.protocol.problem import Problem
from bench.run.machine import Device, find_device, usable_threads
from bench.run.processes import JobError, Progress
from bench.run.slots import WorkerCall, WorkerSlots
from bench.run.workload import Workload
lazy from bench.run.debugging import InProcessExecutor

_MAX_JOBS = 1024


@dataclass(frozen=True)
class Resources:
    device: str = "auto"
    jobs: int | None = None
    """How many run at once. By default as many as keep this machine busy, or as a cluster has threads."""
    threads: int | None = None
    """For each job. By default its share of this machine, or one on a cluster."""
    scheduler: str | None = None
    debug: bool = False
    """Whether to work in this very process."""

    def __post_init__(self) -> None:
        for name, value in {"jobs": self.jobs, "threads": self.threads}.items():
            if value is not None and not 1 <= value <= _MAX_JOBS:
                raise InputError(f"--{name} must be from 1 to {_MAX_JOBS:,}, not {value}.")

    def open(self) -> Executor:
        if self.debug:
            return InProcessExecutor(self)
        if self.scheduler is None:
            return LocalExecutor(self)
        try:
            from bench.run.cluster import ClusterExecutor
        except ImportError as error:
            raise InputError("--scheduler needs Dask. In poimark's folder, run: pip install '.[cluster]'") from error
        return ClusterExecutor(self.scheduler, self)


@dataclass(frozen=True)
class Submission[Tag]:
    tag: Tag
    """What the caller knows it by."""
    call: WorkerCall
    problem: Problem
    progress: Progress | None = None


@dataclass(frozen=True)
class JobResult[Tag]:
    tag: Tag
    value: Any
    """What the work returned, or a `JobError`."""
    beside_others: bool
    """Whether other work may have slowed it."""


class Executor(ABC):
    device: Device
    is_shared = False
    """Whether other people's work may run on its machines."""

    @property
    @abstractmethod
    def capacity(self) -> int:
        """How many submissions it can work on now."""

    def expect(self, workload: Workload) -> None:  # noqa: B027
        """Hear what is about to be submitted, in time to choose how many submissions run at once."""

    @abstractmethod
    def submit(self, submission: Submission[Any]) -> futures.Future[Any]: ...

    @abstractmethod
    def close(self) -> None:
        """Stop all work, and end the processes."""

    def value_of(self, future: futures.Future[Any]) -> Any:
        try:
            return future.result()
        except JobError as error:
            return error

    def carry_out[Tag](self, submissions: Iterator[Submission[Tag] | None]) -> Iterator[JobResult[Tag]]:
        """A submission is taken only when there is room for it, so it may depend on the results before.

        None in its place means that the next one has to wait for a result.
        """
        running: dict[futures.Future[Any], Tag] = {}
        crowded: set[futures.Future[Any]] = set()
        while True:
            while len(running) < self.capacity and (submission := next(submissions, None)):
                running[self.submit(submission)] = submission.tag
            if not running:
                return
            if len(running) > 1 or self.is_shared:
                crowded.update(running)
            for future in futures.wait(running, timeout=2, return_when=futures.FIRST_COMPLETED).done:
                yield JobResult(running.pop(future), self.value_of(future), future in crowded)


class LocalExecutor(Executor):
    def __init__(self, resources: Resources) -> None:
        self.device = find_device(resources.device)
        self._resources = resources
        self._arrange(resources.jobs or 1)

    def expect(self, workload: Workload) -> None:
        resources = self._resources
        # A GPU's memory is not known here, and jobs that share one would spoil each other's times.
        if resources.jobs is None and self.device.name == "cpu":
            self.close()
            self._arrange(workload.jobs_at_once(usable_threads() // (resources.threads or 1)))

    def _arrange(self, jobs: int) -> None:
        self._jobs = jobs
        share = max(usable_threads() // jobs, 1) if jobs > 1 else None
        self._slots = WorkerSlots(self.device, self._resources.threads or share)
        self._pool = futures.ThreadPoolExecutor(jobs)
        self._closed = threading.Event()

    @property
    def capacity(self) -> int:
        return self._jobs

    def submit(self, submission: Submission[Any]) -> futures.Future[Any]:
        return self._pool.submit(
            lambda: self._slots.mine().do(submission.call, submission.problem, submission.progress, self._closed.is_set)
        )

    def close(self) -> None:
        self._closed.set()
        self._pool.shutdown()
        self._slots.close()
