"""A machine's worker slots. Each runs one call at a time, with its share of the threads and GPUs."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

lazy import torch

from bench.errors import InputError, ModelError
from bench.protocol.problem import Problem
from bench.registry import ModelSpec
from bench.run.machine import Device, prepare_process, try_gpus
from bench.run.processes import Progress, Worker

_held: Problem | None = None


@dataclass(frozen=True, eq=False)
class WorkerCall:
    """A call of `function(spec, problem, device)` in a worker process."""

    function: Callable[[ModelSpec, Problem, str], Any]
    spec: ModelSpec
    shares_process: bool = False
    """Whether the process stays for the next work on this model and problem, with all that it has prepared."""


class WorkerSlot:
    def __init__(self, number: int, device: Device, threads: int | None) -> None:
        self._number = number
        self._device = device
        self._threads = threads
        self._worker: Worker | None = None
        self._serves: tuple[ModelSpec, Problem] | None = None

    def do(self, call: WorkerCall, problem: Problem, progress: Progress | None, unwanted: Callable[[], bool]) -> Any:
        try:
            if self._worker is None or self._serves != (call.spec, problem):
                self.leave()
                self._worker = Worker()
                self._serves = (call.spec, problem)
                self._worker.call(_settle, problem, self._device, self._threads, unwanted=unwanted)
            value = self._worker.call(_do, call, self._device.name, self._number, progress=progress, unwanted=unwanted)
        except BaseException:
            self.leave()  # Whatever went wrong may have left the process unfit for more.
            raise
        if not call.shares_process:
            self.leave()
        return value

    def leave(self) -> None:
        if self._worker is not None:
            self._worker.close()
        self._worker = self._serves = None


class WorkerSlots:
    """One for each thread that asks."""

    def __init__(self, device: Device, threads: int | None) -> None:
        self._device, self._threads = device, threads
        self._taken: dict[int, WorkerSlot] = {}
        self._lock = threading.Lock()

    def mine(self, first_number: int = 0) -> WorkerSlot:
        """Slots take GPUs by their numbers, which start at `first_number` where other workers share the machine."""
        with self._lock:
            slot = WorkerSlot(first_number + len(self._taken), self._device, self._threads)
            return self._taken.setdefault(threading.get_ident(), slot)

    def close(self) -> None:
        for slot in self._taken.values():
            slot.leave()


def _settle(problem: Problem, device: Device, threads: int | None) -> None:
    global _held  # noqa: PLW0603
    _held = problem
    prepare_process(device, threads)


def _do(call: WorkerCall, device: str, slot: int) -> Any:
    assert _held is not None
    if device == "cuda":
        device = f"cuda:{slot % try_gpus()[0]}"
    if device != "cpu":
        torch.cuda.set_device(device)
    try:
        return call.function(call.spec, _held, device)
    except InputError as error:
        raise ModelError(str(error)) from error  # The request was checked, so this is the fault of one job.
