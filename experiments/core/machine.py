"""The hardware behind a result, with nothing that names the host or its files."""

import contextlib
import dataclasses
import platform
import re
from pathlib import Path
from typing import Any

import jax
import joblib


@dataclasses.dataclass(frozen=True)
class Machine:
    processor: str
    cores: int
    accelerator: str | None = None
    kernels: str | None = None

    def describe(self) -> str:
        host = f"{self.cores} cores of {self.processor}"
        return f"{self.accelerator} with {host}" if self.accelerator else host


def this_machine(route: Any = None) -> Machine:
    """`route` is that of a result."""
    processor = platform.processor() or platform.machine()
    with contextlib.suppress(OSError):
        if named := re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.M):
            processor = named[1]
    devices = jax.devices()
    accelerator = f"{len(devices)} × {devices[0].device_kind}"
    return Machine(
        processor,
        joblib.cpu_count(),
        None if devices[0].platform == "cpu" else accelerator,
        None if route is None else route.kernels,
    )
