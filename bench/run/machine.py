"""The device and hardware of the machine that runs a job."""

import ctypes
import logging
import os
import platform
import re
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path

lazy import numba
lazy import torch
lazy from joblib import cpu_count
lazy from threadpoolctl import threadpool_limits

from bench.errors import InputError
from bench.kit.processor import FULL_PRECISION, PRECISION_VARIABLE, reduced_precision
from bench.run.memory import linux_field
from bench.run.processes import call_isolated
lazy from bench.run.denormals import flush_denormal_results


@dataclass(frozen=True)
class Device:
    name: str = "cpu"
    """`cpu`, `cuda` or `cuda:N`."""
    precision: str = FULL_PRECISION
    """What a model's `mixed_precision` gives there."""


def find_device(wanted: str) -> Device:
    """The device of this machine that `--device` asks for."""
    name = choose_device(wanted, count_gpus)
    return Device(name, precision_of(name))


def choose_device(wanted: str, count: Callable[[], int]) -> str:
    """`cpu` or a CUDA device that is there. `count` gives the number of usable GPUs."""
    wanted = wanted.lower()
    parsed = re.fullmatch(r"auto|cpu|cuda(?::(\d+))?", wanted)
    if not parsed:
        raise InputError(f"Unknown device '{wanted}'. Choose from: auto, cpu, cuda, cuda:N.")
    if wanted == "cpu":
        return wanted
    gpus = count()
    if wanted == "auto":
        return "cuda" if gpus else "cpu"
    if int(parsed[1] or 0) >= gpus:
        found = f"only {gpus}" if gpus else "no CUDA device"
        raise InputError(
            f"--device {wanted} was asked for, but PyTorch finds {found} here to run on. Use --device cpu or auto."
        )
    return wanted


def count_gpus() -> int:
    if not _has_nvidia_driver():
        return 0
    count, fault = call_isolated(try_gpus)
    if fault:
        logging.getLogger("poimark").warning("%s", fault)
    return count


def precision_of(device: str) -> str:
    """The reduced precision that a job gets on this device, or on all GPUs if it is `cuda`."""
    if device == "cpu" or os.environ.get(PRECISION_VARIABLE, "").lower() == FULL_PRECISION:
        return reduced_precision(device)
    return call_isolated(_precision_of_gpus, device)


def common_precision(precisions: list[str]) -> str:
    """Seeds may run on any of several devices, so they get a reduced precision only if all have it."""
    return precisions[0] if len(set(precisions)) == 1 else FULL_PRECISION


def try_gpus() -> tuple[int, str]:
    """How many GPUs, from the first on, can run a kernel, and why the next cannot.

    `torch.cuda.is_available` is also true for a GPU that is too old for the installed build.
    """
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    for number in range(count):
        try:
            (torch.ones(1, device=f"cuda:{number}") + 1).item()
        except RuntimeError as error:
            cause = str(error).partition("\n")[0]
            return number, f"PyTorch {torch.__version__} cannot use GPU {number}, so it is left out: {cause}"
    return count, ""


def _precision_of_gpus(device: str) -> str:
    devices = [f"cuda:{number}" for number in range(try_gpus()[0])] if device == "cuda" else [device]
    return common_precision([reduced_precision(each) for each in devices])


def _has_nvidia_driver() -> bool:
    """Spares machines without one the import of torch."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def usable_threads() -> int:
    """The cores that this process may use, or `OMP_NUM_THREADS` if that is set."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return int(limit) if limit.isdecimal() else cpu_count(only_physical_cores=True)


def prepare_process(device: Device, threads: int | None) -> None:
    """Set up a process that fits models. Without `threads`, the libraries choose."""
    os.environ[PRECISION_VARIABLE] = device.precision
    if device.name != "cpu":
        # Otherwise sums such as `index_add` come in another order each time, and a seed does not repeat.
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True, warn_only=True)
    flush_denormal_results()
    _keep_freed_memory()
    if threads:
        os.environ["OMP_NUM_THREADS"] = str(threads)  # For libraries that a model has yet to load.
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
        threadpool_limits(threads)
        torch.set_num_threads(threads)


def _keep_freed_memory() -> None:
    """Stop glibc from handing each large tensor's pages back, only to fault them in again in the next step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 256 << 20)
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)


def describe_hardware(device: str) -> str:
    if device != "cpu":
        return torch.cuda.get_device_name(device)
    threads = torch.get_num_threads()
    processor = linux_field("cpuinfo", "model name") or platform.processor() or platform.machine()
    return f"{processor}, 1 thread" if threads == 1 else f"{processor}, {threads} threads"


def poimark_version() -> str:
    return metadata.version("poimark")


def library_versions() -> dict[str, str]:
    libraries = ("poimark", "torch", "numpy", "scipy", "numba", "scikit-learn")
    return {"python": platform.python_version()} | {name: metadata.version(name) for name in libraries}


@cache
def current_commit() -> str:
    """The commit of poimark's checkout, or nothing if it is not installed from one."""
    root = Path(__file__).parents[2]
    if not (root / ".git").exists():
        return ""
    try:
        found = subprocess.run(["git", "-C", root, "rev-parse", "HEAD"], capture_output=True, text=True, check=True)
    except OSError, subprocess.CalledProcessError:
        return ""
    return found.stdout.strip()
