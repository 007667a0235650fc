"""Work on a Dask cluster. Its workers share no disk with us, so the data and a user's model are sent to them."""

import logging
import multiprocessing
import os
import pickle
import tempfile
from collections import Counter
from concurrent import futures
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import dask.config
import distributed

from bench.errors import InputError
from bench.protocol.problem import Problem
from bench.registry import ModelSpec, find_model
from bench.registry.fingerprint import fingerprint, local_files, shared_fingerprint
from bench.run.executors import Executor, Resources, Submission
from bench.run.machine import Device, choose_device, common_precision, count_gpus, precision_of
from bench.run.processes import JobError
from bench.run.slots import WorkerCall, WorkerSlots

_CONNECT_SECONDS = 5


@dataclass(frozen=True)
class _Model:
    """A model as it travels: by name if it is installed, by value if it is a class, and else as source files."""

    spec: ModelSpec
    code: str
    sources: tuple[tuple[str, bytes], ...] = ()

    @classmethod
    def pack(cls, spec: ModelSpec) -> _Model:
        if spec.packed or not spec.search_path:
            return cls(spec, _code_of(spec))
        files = local_files(spec)
        root = Path(os.path.commonpath([*spec.search_path, *files]))
        relative = replace(
            spec,
            file=spec.file.relative_to(root),
            search_path=tuple(folder.relative_to(root) for folder in spec.search_path),
        )
        sources = tuple((file.relative_to(root).as_posix(), file.read_bytes()) for file in files)
        return cls(relative, _code_of(spec), sources)

    def unpack(self, root: Path) -> ModelSpec:
        for name, source in self.sources:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(source)
        spec = self.spec
        if self.sources:
            spec = replace(spec, file=root / spec.file, search_path=tuple(root / each for each in spec.search_path))
        elif spec.packed:
            spec = replace(spec, file=root / spec.name, search_path=(root,))
        else:
            spec = find_model(spec.name)
        if _code_of(spec) != self.code:
            raise InputError(
                f"A Dask worker has other code for poimark or {spec.name} than this machine. Install the same there."
            )
        return spec


class _Site:
    """One problem on one Dask worker. Dask drops it when the command ends or dies, which ends its processes."""

    def __init__(self, packed_problem: bytes, device: Device, threads: int) -> None:
        self._arguments = (packed_problem, device, threads)
        self.problem: Problem = pickle.loads(packed_problem)
        self.slots = WorkerSlots(device, threads)
        self._unpacked: dict[_Model, tuple[ModelSpec, tempfile.TemporaryDirectory[str]]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _Site, self._arguments

    def entry_of(self, model: _Model) -> ModelSpec:
        if model not in self._unpacked:
            folder = tempfile.TemporaryDirectory(dir=distributed.get_worker().local_directory)
            self._unpacked.setdefault(model, (model.unpack(Path(folder.name)), folder))
        return self._unpacked[model][0]


class ClusterExecutor(Executor):
    is_shared = True

    def __init__(self, address: str, resources: Resources) -> None:
        try:
            self._client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {address}: {error}. Start one with `dask scheduler`, "
                "and give the address that it prints."
            ) from error
        self._address, self._resources = address, resources
        self._sites: dict[Problem, distributed.Future] = {}
        self._placed: dict[futures.Future[Any], str | None] = {}
        self._pack = cache(_Model.pack)
        try:
            if not self._client.nthreads():
                logging.getLogger("poimark").warning("The scheduler at %s has no workers yet. Waiting.", address)
                self._client.wait_for_workers(1)
            name = choose_device(resources.device, self._count_gpus)
            self.device = Device(name, common_precision(list(self._client.run(_precision_of, name).values())))
        except BaseException:
            self.close()
            raise

    @property
    def capacity(self) -> int:
        threads = max(sum(self._workers().values()), 1)
        return min(threads, self._resources.jobs or threads)

    def submit(self, submission: Submission[Any]) -> futures.Future[Any]:
        if submission.problem not in self._sites:
            # The scheduler keeps a task's arguments, unlike scattered data, so they outlive any worker.
            packed = pickle.dumps(submission.problem, protocol=5)
            with dask.config.set({"distributed.admin.large-graph-warning-threshold": 2 * len(packed)}):
                site = self._client.submit(_Site, packed, self.device, self._resources.threads or 1, pure=False)
            self._sites[submission.problem] = site
        # Left to itself, Dask would queue the work where the data is, and leave other workers idle.
        workers, busy = self._workers(), Counter(self._placed.values())
        freest = min(workers, key=lambda worker: busy[worker] / workers[worker], default=None)
        placing = {"workers": [freest], "allow_other_workers": True} if freest else {}
        pool = self._client.get_executor(pure=False, **placing)
        future = pool.submit(
            _do, self._sites[submission.problem], self._pack(submission.call.spec), submission.call, workers
        )
        self._placed[future] = freest
        return future

    def value_of(self, future: futures.Future[Any]) -> Any:
        del self._placed[future]
        try:
            return super().value_of(future)
        except distributed.KilledWorker:
            return JobError("the Dask workers that ran it died, one after another.")
        except futures.CancelledError as error:
            raise self._lost() from error

    def close(self) -> None:
        self._client.close()

    def _workers(self) -> dict[str, int]:
        if self._client.status != "running":
            raise self._lost()
        try:
            return self._client.nthreads()
        except OSError as error:
            raise self._lost() from error

    def _lost(self) -> InputError:
        return InputError(f"The Dask scheduler at {self._address} is gone. Finished work is kept; run this again.")

    def _count_gpus(self) -> int:
        return min(self._client.run(_count_gpus).values())


def first_slot(worker: str, threads: dict[str, int]) -> int:
    """How many slots the earlier workers on the same host have, so that each worker starts at another GPU."""
    host = urlsplit(worker).hostname
    return sum(count for other, count in threads.items() if other < worker and urlsplit(other).hostname == host)


def _code_of(spec: ModelSpec) -> str:
    return fingerprint(spec) + shared_fingerprint()


def _allow_children() -> None:
    """Dask's workers are daemons, which may not start processes lest they leave orphans. Ours leave none."""
    multiprocessing.current_process().daemon = False


def _count_gpus() -> int:
    _allow_children()
    return count_gpus()


def _precision_of(device: str) -> str:
    _allow_children()
    return precision_of(device)


def _do(site: _Site, model: _Model, call: WorkerCall, threads: dict[str, int]) -> Any:
    _allow_children()
    worker = distributed.get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    # Dask cannot interrupt a task. It only marks it when its client has gone.
    return site.slots.mine(first_slot(worker.address, threads)).do(
        replace(call, spec=site.entry_of(model)), site.problem, None, lambda: task.state == "cancelled"
    )
