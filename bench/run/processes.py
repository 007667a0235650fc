"""Calling functions in a process of their own, forked from a server that has already imported torch."""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import traceback
import types
import weakref
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from importlib import import_module
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any
lazy from multiprocessing import forkserver, resource_tracker

lazy import psutil

from bench.errors import InputError, LeakError, ModelError
from bench.registry.info import describe_error

Progress = Callable[[float, str], None]
_REPORT_EVERY_SECONDS = 0.2
# On macOS, system libraries such as Metal's abort a process that uses them after a fork.
_FORKS = "forkserver" in multiprocessing.get_all_start_methods() and sys.platform != "darwin"
_starting = threading.Lock()
_parent: Connection | None = None
_last_report = 0.0
_watchers: list[subprocess.Popen[bytes]] = []


class JobError(Exception):
    """The function raised, or its process died."""

    def __init__(self, message: str, trace: str = "") -> None:
        super().__init__(message, trace)
        self.message, self.trace = message, trace

    def __str__(self) -> str:
        return self.message


class LeakingJobError(JobError):
    """The leak guard stopped the function."""


class Worker:
    """A process that keeps its state between calls. It and all that it starts end with this object, or this process."""

    def __init__(self) -> None:
        context = multiprocessing.get_context("forkserver" if _FORKS else "spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs,))  # type: ignore[attr-defined]
        with _starting, _main_hidden():
            _start_server()
            self._process.start()
        theirs.close()
        self.close = weakref.finalize(self, _end, self._process, self._pipe)

    def call(
        self,
        function: Callable[..., Any],
        *arguments: Any,
        progress: Progress | None = None,
        answer: Callable[..., Any] | None = None,
        unwanted: Callable[[], bool] = lambda: False,
    ) -> Any:
        """The function's return value. An `InputError` is raised again, and any other fault as a `JobError`.

        `answer` serves the function's `ask_caller`. The call is given up as soon as `unwanted` holds.
        """
        try:
            _send_call(self._pipe, function, arguments)
            while not unwanted():
                match self._pipe.recv() if self._pipe.poll(_REPORT_EVERY_SECONDS) else None:
                    case ("progress", share, text) if progress:
                        progress(share, text)
                    case ("question", *question) if answer:
                        self._pipe.send(answer(*question))
                    case ("done", value):
                        return value
                    case ("raised", error):
                        raise error
                    case None if not self._process.is_alive() and not self._pipe.poll():
                        raise EOFError  # Processes that it started still hold the pipe open.
        except EOFError, ConnectionError:
            self._process.join()
            self.close()
            raise JobError(_cause_of_death(self._process.exitcode)) from None
        self.close()
        raise JobError("it was stopped.")


def call_isolated(function: Callable[..., Any], *arguments: Any, progress: Progress | None = None) -> Any:
    """`Worker.call`, in a process that serves nothing else."""
    with closing(Worker()) as worker:
        return worker.call(function, *arguments, progress=progress)


def call_named(function: str, *arguments: Any) -> Any:
    """Call `module:name`. The caller of a worker is then spared that module's imports, such as torch."""
    module, _, name = function.partition(":")
    return getattr(import_module(module), name)(*arguments)


def as_job_error(error: Exception) -> JobError:
    """What a model has raised, as the reason why its job failed."""
    if isinstance(error, LeakError):
        return LeakingJobError(f"the leak guard stopped it: {error}", error.trace)
    if isinstance(error, ModelError):
        return JobError(str(error))
    return JobError(describe_error(error), "".join(traceback.format_exception(error)))


def report_progress(share: float, text: str) -> None:
    """From inside a worker, tell the caller how far the function has come."""
    global _last_report  # noqa: PLW0603
    if _parent is not None and time.monotonic() - _last_report > _REPORT_EVERY_SECONDS:
        _last_report = time.monotonic()
        _parent.send(("progress", float(share), str(text)))


def ask_caller(*question: Any) -> Any:
    """From inside a worker, what the caller's `answer` makes of these arguments."""
    assert _parent is not None
    _parent.send(("question", *question))
    return _parent.recv()


def _send_call(pipe: Connection, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    """Arrays go one by one, so that neither side holds a second copy of them all. Read-only ones stay read-only."""
    arrays: list[pickle.PickleBuffer] = []
    rest = pickle.dumps((function, arguments), protocol=5, buffer_callback=arrays.append)
    pipe.send((rest, [each.raw().readonly for each in arrays]))
    for each in arrays:
        pipe.send_bytes(each.raw())


def _receive_call(pipe: Connection) -> Any:
    rest, are_read_only = pipe.recv()
    arrays = [pipe.recv_bytes() if is_read_only else bytearray(pipe.recv_bytes()) for is_read_only in are_read_only]
    return pickle.loads(rest, buffers=arrays)


def _start_server() -> None:
    if not _FORKS:
        return

    multiprocessing.set_forkserver_preload(["bench.run.preload"])
    resource_tracker.ensure_running()
    # The server inherits the mask. Ctrl-C then reaches this process alone, which stops the others.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        forkserver.ensure_running()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


@contextmanager
def _main_hidden() -> Iterator[None]:
    """Otherwise multiprocessing would run the user's script again in every job."""
    main, sys.modules["__main__"] = sys.modules["__main__"], types.ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


def _end(process: multiprocessing.Process, pipe: Connection) -> None:
    if os.name == "posix" and process.pid:
        with suppress(OSError):  # It may not have made its group yet.
            os.killpg(process.pid, signal.SIGKILL)
    elif process.pid:
        _kill_children(process.pid)
    process.kill()
    process.join()
    pipe.close()


def _serve(parent: Connection) -> None:
    global _parent  # noqa: PLW0603
    _parent = parent
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _end_with_parent()
    if _FORKS:
        # Otherwise the locks that libraries make here would be named, and reported as leaked after a kill.
        multiprocessing.set_start_method("fork", force=True)
    os.dup2(2, 1)  # A model's prints must not end up in the JSON.
    try:
        while True:
            parent.send(_outcome(*_receive_call(parent)))
    except EOFError, ConnectionError:
        os._exit(1)


def _outcome(function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[str, Any]:
    try:
        return "done", function(*arguments)
    except InputError as error:
        return "raised", InputError(str(error))
    except Exception as error:
        return "raised", as_job_error(error)
    finally:
        sys.stdout.flush()


def _end_with_parent() -> None:
    """See to it that this process, and any that a model starts, end when the parent does, however it does."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    if os.name != "posix":
        threading.Thread(target=_exit_after, args=(parent,), daemon=True).start()
        return
    os.setsid()
    # A thread could not do this while compiled code holds the interpreter's lock. The read ends with the parent.
    watcher = ["/bin/sh", "-c", "read -r line; kill -s KILL 0"]
    _watchers.append(subprocess.Popen(watcher, stdin=parent.sentinel, stdout=subprocess.DEVNULL))


def _exit_after(parent: BaseProcess) -> None:
    parent.join()
    _kill_children(os.getpid())
    os._exit(1)


def _kill_children(pid: int) -> None:
    with suppress(psutil.Error):
        for child in psutil.Process(pid).children(recursive=True):
            child.kill()


def _cause_of_death(status: int | None) -> str:
    if status is None or status >= 0:
        return f"its process ended with exit status {status}."
    hint = " The machine may have run out of memory." if -status == signal.SIGKILL else ""
    name = next((each.name for each in signal.Signals if each == -status), f"signal {-status}")
    return f"its process was killed by {name}.{hint}"
