"""Refusing a job that cannot fit, before anything is allocated."""

import contextlib
import os
import sys
from pathlib import Path
lazy import resource

# Asking the system costs more than a small call does.
_ALWAYS_FITS = 1 << 26
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_WINDOWS_LIMIT = 1 << 36


def memory_limit() -> int:
    """Return the least of the machine's memory, the container's, and the process's ``ulimit``."""
    if sys.platform == "win32":
        return _WINDOWS_LIMIT
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):  # no container, or its limit is "max"
            limits.append(int(Path(path).read_text()))
    return min(limit for limit in limits if limit > 0)


def require_memory(nbytes: float, what: str, way_out: str) -> None:
    """Raise MemoryError if `what` would take more than half of the memory.

    The other half is for the input and for working copies. `nbytes` may be an integer of any size.
    """
    if nbytes > _ALWAYS_FITS and nbytes > (allowed := memory_limit() // 2):
        raise MemoryError(
            f"{what} would take {_gigabytes(nbytes)}, and the limit is {_gigabytes(allowed)}, "
            f"half of the memory here. {way_out}"
        )


def _gigabytes(nbytes: float) -> str:
    return f"{nbytes / 1e9:.3g} GB" if nbytes < 1e300 else "over 1e+291 GB"
