"""The device, hardware and memory of the machine that runs a job."""

import ctypes
import os
import platform
import re
import sys
from collections.abc import Callable
from importlib import metadata
from pathlib import Path

from bench.errors import InputError, ModelError
from bench.kit import Checkins, Model
from bench.run.processes import call_isolated

_LIBRARY_BYTES, _BYTES_PER_CHECKIN = 400 << 20, 250


def choose_device(wanted: str, count: Callable[[], int]) -> str:
    """`cpu` or a CUDA device that is there. `count` gives the number of GPUs."""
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
        raise InputError(f"--device {wanted} was asked for, but PyTorch finds {found} here. Use --device cpu or auto.")
    return wanted


def count_gpus() -> int:
    return call_isolated(_count_gpus) if _has_nvidia_driver() else 0


def _has_nvidia_driver() -> bool:
    """Spares machines without one the import of torch."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def _count_gpus() -> int:
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def usable_threads() -> int:
    """The cores that this process may use, or `OMP_NUM_THREADS` if that is set."""
    from joblib import cpu_count

    limit = os.environ.get("OMP_NUM_THREADS", "")
    return int(limit) if limit.isdecimal() else cpu_count(only_physical_cores=True)


def prepare_process(threads: int | None) -> None:
    """Set up a process that fits models. Without `threads`, the libraries choose."""
    import numba
    import torch
    from threadpoolctl import threadpool_limits

    from bench.run.denormals import flush_denormal_results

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


def check_memory(model: Model, train: Checkins) -> None:
    """Refuse a fit that the system would kill later."""
    needed, present = _LIBRARY_BYTES + _BYTES_PER_CHECKIN * len(train) + model.memory_bytes(train), _memory_bytes()
    if needed > present:
        raise ModelError(
            f"it would need about {needed / 2**30:,.1f} GB of memory, and this machine has {present / 2**30:,.1f} GB. "
            "Raise --min-poi-checkins, choose an area with --bbox, or --set a smaller width."
        )


def _memory_bytes() -> int:
    """The machine's, or a container's limit."""
    import psutil

    limit = Path("/sys/fs/cgroup/memory.max")
    text = limit.read_text().strip() if limit.exists() else ""
    return min(psutil.virtual_memory().total, int(text) if text.isdecimal() else sys.maxsize)


def describe_hardware(device: str) -> str:
    import torch

    if device != "cpu":
        return torch.cuda.get_device_name(device)
    threads = torch.get_num_threads()
    processor = _linux_field("cpuinfo", "model name") or platform.processor() or platform.machine()
    return f"{processor}, {threads} thread{'s' * (threads > 1)}"


def library_versions() -> dict[str, str]:
    libraries = ("poimark", "torch", "numpy", "scipy", "numba", "scikit-learn")
    return {"python": platform.python_version()} | {name: metadata.version(name) for name in libraries}


def peak_memory_mb() -> float | None:
    """This process's peak resident memory. On Linux, `ru_maxrss` would include its parent's."""
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    peak = _linux_field("self/status", "VmHWM")
    return int(peak.split()[0]) / 1024 if peak else None


def _linux_field(file: str, name: str) -> str | None:
    found = sys.platform == "linux" and re.search(rf"^{name}\s*:\s*(.+)", Path("/proc", file).read_text(), re.M)
    return found[1] if found else None
