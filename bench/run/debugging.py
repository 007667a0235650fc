"""`--debug`: models run in the command's own process, so that a debugger can stop in them."""

import os
import sys
from concurrent import futures
from pathlib import Path
from typing import Any

from bench.errors import InputError, ModelError
from bench.registry import ModelSpec
from bench.registry.fingerprint import local_files
from bench.run.executors import Executor, Resources, Submission
from bench.run.machine import find_device
from bench.run.processes import as_job_error


class InProcessExecutor(Executor):
    """An exception in a model is not caught, so that `pdb` and a notebook's `%debug` can look at it."""

    def __init__(self, resources: Resources) -> None:
        if resources.scheduler or resources.threads or (resources.jobs or 1) > 1:
            raise InputError("--debug runs in this process as it is, so it takes no --jobs, --threads or --scheduler.")
        self.device = find_device(resources.device)
        self._path = list(sys.path)
        self._writes_no_bytecode = sys.dont_write_bytecode
        self._modules_before = set(sys.modules)
        self._specs: set[ModelSpec] = set()

    @property
    def capacity(self) -> int:
        return 1

    def submit(self, submission: Submission[Any]) -> futures.Future[Any]:
        call = submission.call
        future = futures.Future[Any]()
        self._specs.add(call.spec)
        try:
            future.set_result(call.function(call.spec, submission.problem, self.device.name))
        except ModelError as error:
            future.set_exception(as_job_error(error))
        return future

    def close(self) -> None:
        """Forget the user's files, so that the next call in this process sees any edit to them."""
        own = {file for spec in self._specs if spec.source for file in local_files(spec)}
        for name in sys.modules.keys() - self._modules_before:
            file = vars(sys.modules[name]).get("__file__") if hasattr(sys.modules[name], "__dict__") else None
            if name.startswith("_poimark_file_") or (isinstance(file, str) and Path(os.path.normpath(file)) in own):
                del sys.modules[name]
        sys.path[:] = self._path
        sys.dont_write_bytecode = self._writes_no_bytecode
