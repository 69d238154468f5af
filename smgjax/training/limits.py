"""The cores and the memory that this process may use."""

import contextlib
import os
from pathlib import Path

import psutil

USABLE_SHARE = 0.8
"""Of the memory that is free, since estimates are rough."""


def cores() -> int:
    """The cores that this process may run on."""
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1


def usable_host_bytes() -> int:
    free = psutil.virtual_memory().available
    with contextlib.suppress(OSError, ValueError):  # A container's limit, which psutil cannot see.
        limit = int(Path("/sys/fs/cgroup/memory.max").read_text())
        free = min(free, limit - psutil.Process().memory_info().rss)
    return int(USABLE_SHARE * free)
