"""Running a measurement in a new process, with nothing compiled and its own peak of memory."""

import concurrent.futures
import multiprocessing
import os
import resource
import sys
from collections.abc import Callable
from typing import Any


def apart(measurement: Callable[..., dict[str, Any]], *arguments: Any) -> dict[str, Any]:
    context = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(1, mp_context=context) as pool:
        return pool.submit(_with_peak, measurement, *arguments).result()


def _with_peak(measurement: Callable[..., dict[str, Any]], *arguments: Any) -> dict[str, Any]:
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    if "jax" in sys.modules:
        sys.modules["jax"].config.update("jax_enable_compilation_cache", False)
    found = measurement(*arguments)
    return {**found, "peak_gb": peak_gb(resource.getrusage(resource.RUSAGE_SELF))}


def peak_gb(usage: resource.struct_rusage) -> float:
    return usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
