"""Calling a function in a process of its own, forked from a server that has already imported torch."""

import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from typing import Any

from bench.errors import InputError, ModelError

Progress = Callable[[float, str], None]
_REPORT_EVERY_SECONDS = 0.2
_FORKS = "forkserver" in multiprocessing.get_all_start_methods()
_parent: Connection | None = None
_last_report = 0.0


class JobError(Exception):
    """The function raised, or its process died."""

    def __init__(self, message: str, trace: str = "") -> None:
        super().__init__(message)
        self.trace = trace


def start_server() -> None:
    """Begin the slow imports in the background."""
    if not _FORKS:
        return
    from multiprocessing import forkserver, resource_tracker

    multiprocessing.set_forkserver_preload(["bench.run.preload"])
    resource_tracker.ensure_running()
    # The server inherits the mask. Ctrl-C then reaches this process alone, which stops the others.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        forkserver.ensure_running()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def call_isolated(function: Callable[..., Any], *arguments: Any, progress: Progress | None = None) -> Any:
    """The function's return value. An `InputError` is raised again, and any other fault as a `JobError`."""
    start_server()
    context = multiprocessing.get_context("forkserver" if _FORKS else "spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs,))  # type: ignore[attr-defined]
    with _main_hidden():
        process.start()
    theirs.close()
    try:
        ours.send((function, arguments))
        while (message := ours.recv())[0] == "progress":
            if progress:
                progress(*message[1:])
    except (EOFError, ConnectionError):
        process.join()
        raise JobError(_cause_of_death(process.exitcode)) from None
    finally:
        process.kill()
        process.join()
        ours.close()
    kind, *content = message
    if kind == "done":
        return content[0]
    raise InputError(*content) if kind == "refused" else JobError(*content)


def report_progress(share: float, text: str) -> None:
    """Tell the caller of `call_isolated` how far the function has come."""
    global _last_report  # noqa: PLW0603
    if _parent is not None and time.monotonic() - _last_report > _REPORT_EVERY_SECONDS:
        _last_report = time.monotonic()
        _parent.send(("progress", share, text))


@contextmanager
def _main_hidden() -> Iterator[None]:
    """Otherwise multiprocessing would run the user's script again in every job."""
    main, sys.modules["__main__"] = sys.modules["__main__"], types.ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


def _serve(parent: Connection) -> None:
    global _parent  # noqa: PLW0603
    _parent = parent
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    if _FORKS:
        # Otherwise the locks that libraries make here would be named, and reported as leaked after a kill.
        multiprocessing.set_start_method("fork", force=True)
    os.dup2(2, 1)  # A model's prints must not end up in the JSON.
    message: tuple[Any, ...]
    try:
        function, arguments = parent.recv()
        message = ("done", function(*arguments))
    except InputError as error:
        message = ("refused", str(error))
    except ModelError as error:
        message = ("failed", str(error))
    except Exception as error:
        message = ("failed", f"{type(error).__name__}: {error}", traceback.format_exc())
    sys.stdout.flush()
    parent.send(message)


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _cause_of_death(status: int | None) -> str:
    if status is None or status >= 0:
        return f"its process ended with exit status {status}."
    hint = " The machine may have run out of memory." if -status == signal.SIGKILL else ""
    return f"its process was killed by {signal.Signals(-status).name}.{hint}"
