"""The memory that a job may use, and has used."""

import ctypes
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

lazy import psutil

from bench.errors import ModelError
from bench.kit import Checkins, Model

_LIBRARY_BYTES = 400 << 20
_BYTES_PER_CHECKIN = 250
_earlier_peaks_mb: list[float] = []


def check_memory(model: Model, train: Checkins) -> None:
    """Refuse a fit that the system would kill later."""
    needed = _LIBRARY_BYTES + _BYTES_PER_CHECKIN * len(train) + model.memory_bytes(train)
    present = _memory_bytes()
    if needed > present:
        raise ModelError(
            f"it would need about {needed / 2**30:,.1f} GB of memory, and this machine has {present / 2**30:,.1f} GB. "
            "Raise --min-poi-checkins, choose an area with --bbox, or --set a smaller width."
        )


def peak_memory_mb() -> float | None:
    """This process's peak resident memory. On Linux, `ru_maxrss` would include its parent's."""
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    peak = linux_field("self/status", "VmHWM")
    return max([int(peak.split()[0]) / 1024, *_earlier_peaks_mb]) if peak else None


@contextmanager
def uncounted_memory() -> Iterator[None]:
    """On Linux, what is allocated and freed in here does not count towards the peak."""
    _earlier_peaks_mb[:] = [peak_memory_mb() or 0]
    yield
    if sys.platform == "linux":
        with suppress(OSError, AttributeError):
            ctypes.CDLL(None).malloc_trim(0)
            Path("/proc/self/clear_refs").write_text("5")  # It sets the peak to what is resident now.


def linux_field(file: str, name: str) -> str | None:
    """A field of a file under `/proc`."""
    found = sys.platform == "linux" and re.search(rf"^{name}\s*:\s*(.+)", Path("/proc", file).read_text(), re.M)
    return found[1] if found else None


def free_memory_bytes() -> int:
    return min(psutil.virtual_memory().available, _memory_bytes())


def _memory_bytes() -> int:
    """The machine's, or a container's limit."""
    limit = Path("/sys/fs/cgroup/memory.max")
    text = limit.read_text().strip() if limit.exists() else ""
    return min(psutil.virtual_memory().total, int(text) if text.isdecimal() else sys.maxsize)
