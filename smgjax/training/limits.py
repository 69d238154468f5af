"""The cores and the memory that this process may use."""

import contextlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import joblib
import psutil

USABLE_SHARE = 0.8
"""Of the memory that is free, since estimates are rough."""

_MEMBERSHIPS = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}
"""By the controller that `_MEMBERSHIPS` names, which in cgroup v2 is none."""
_HELD = {"": ("anon", "shmem"), "memory": ("total_rss", "total_shmem")}
"""The rows of memory.stat that the kernel cannot take back, as it can a file's cached pages."""


def cores() -> int:
    """The cores that this process may run on, within any CPU quota of its container."""
    return joblib.cpu_count()


def usable_host_bytes() -> int:
    free = min([psutil.virtual_memory().available, *_free_in_cgroups()])
    return max(0, int(USABLE_SHARE * free))


def _free_in_cgroups() -> Iterator[int]:
    """What is left under each limit of a container or a Slurm job, which psutil cannot see."""
    own = psutil.Process().memory_info().rss
    for controller, folder in _memory_cgroups():
        with contextlib.suppress(OSError, ValueError):  # No file, or "max": no limit here.
            limit = int((folder / _LIMIT_FILES[controller]).read_text())
            yield limit - max(own, _held_bytes(folder, _HELD[controller]))


def _memory_cgroups() -> Iterator[tuple[str, Path]]:
    """This process's cgroups and all above them. A container's own is mounted as the root."""
    with contextlib.suppress(OSError):
        for line in _MEMBERSHIPS.read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            path = PurePosixPath(name.lstrip("/"))
            for controller in _LIMIT_FILES.keys() & controllers.split(","):
                for level in (path, *path.parents):
                    yield controller, _CGROUPS / controller / level


def _held_bytes(folder: Path, rows: tuple[str, ...]) -> int:
    """By all the processes that share a limit."""
    try:
        statistics = map(str.split, (folder / "memory.stat").read_text().splitlines())
    except OSError:
        return 0
    return sum(int(size) for name, size in statistics if name in rows)
