"""Compiles the kernels for this processor on first use, and loads them.

Building here, not at install time, picks the widest instruction set that the machine has, matches
the installed jaxlib, and lets the package install where there is no compiler.

A library's name is a key and the digest of its bytes. The key needs no compiler, so a library
loads where there is none, and the digest tells a damaged one, which would crash the process.
"""

import contextlib
import ctypes
import functools
import hashlib
import os
import platform
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import jax
import jaxlib

from smgjax.cache import cache_folder
from smgjax.metrics.numerics import TINY
from smgjax.metrics.operators import PRIMITIVES

_TARGET = "smgjax_kernel"
_SOURCES = Path(__file__).parent / "csrc"
_CPUINFO = Path("/proc/cpuinfo")
_NATIVE = ["-march=native"]


class BuildError(Exception):
    """The kernels cannot be had on this machine. The message says why."""


def unavailable() -> str | None:
    """Why the kernels cannot be used, or None once they are ready."""
    library = _library()
    return str(library) if isinstance(library, BuildError) else None


def target() -> str:
    """The name that JAX calls the kernels by, once they are loaded."""
    _loaded()
    return _TARGET


def set_spare_threads(count: int) -> None:
    """Says how many idle cores each running kernel may use. No result depends on it."""
    _loaded().smgjax_set_spare_threads(count)


def function(name: str) -> Any:
    """A kernel that is called without JAX."""
    return getattr(_loaded(), f"smgjax_{name}")


def _loaded() -> ctypes.CDLL:
    if isinstance(library := _library(), BuildError):
        raise library
    return library


@functools.cache
def _library() -> ctypes.CDLL | BuildError:
    try:
        library = _load_or_build()
    except BuildError as error:
        return error
    except OSError as error:
        return BuildError(f"the kernels could not be built or loaded ({error})")
    jax.ffi.register_ffi_target(_TARGET, jax.ffi.pycapsule(library.smgjax_kernel), platform="cpu")
    return library


def _load_or_build() -> ctypes.CDLL:
    compiler = _words("CXX") or ["c++"]
    flags = [
        *("-std=c++17", "-O2", "-fpeel-loops", "-ffp-contract=fast", "-fno-math-errno", "-w"),
        "-DSMGJAX_OPERATORS=" + ",".join(each.name.upper() for each in PRIMITIVES),
        f"-DSMGJAX_TINY={TINY}",
    ]
    tuning = _words("SMGJAX_CXXFLAGS") if "SMGJAX_CXXFLAGS" in os.environ else _NATIVE
    options = [word for word in compiler if word.startswith("-")]
    folder, key = cache_folder("kernels"), _key([*options, *flags, *tuning])
    for path in sorted(folder.glob(f"{key}-*.so")):
        with contextlib.suppress(OSError):  # It may need a newer C library than this machine's.
            if path.name == _name(key, path):
                return ctypes.CDLL(str(path))
            path.unlink()
    try:
        path = _build([*compiler, *flags, *tuning], folder, key)
    except BuildError:
        if tuning is not _NATIVE:
            raise
        path = _build([*compiler, *flags], folder, key)  # Not every compiler knows the flag.
    return ctypes.CDLL(str(path))


def _words(variable: str) -> list[str]:
    try:
        return shlex.split(os.environ.get(variable, ""))
    except ValueError as error:
        raise BuildError(f"${variable} cannot be read ({str(error).lower()})") from None


def _key(flags: list[str]) -> str:
    """What a library must agree with, so that different machines can share a cache."""
    sources = [path.read_bytes() for path in sorted(_SOURCES.iterdir())]
    features = _processor() if any(flag.endswith("=native") for flag in flags) else None
    facts = flags, sources, jaxlib.__version__, sys.platform, platform.machine(), features
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:24]


def _processor() -> list[str]:
    """Its instruction sets where the system lists them, and else the machine's own name."""
    with contextlib.suppress(OSError):
        if listed := re.search(r"^(?:flags|Features)\s*:(.*)", _CPUINFO.read_text(), re.MULTILINE):
            return sorted(listed[1].split())
    return [platform.node()]


def _name(key: str, library: Path) -> str:
    return f"{key}-{hashlib.sha256(library.read_bytes()).hexdigest()[:16]}.so"


def _build(command: list[str], folder: Path, key: str) -> Path:
    """Takes no lock, which a killed job could leave behind: each process builds in private."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as private:
        built = Path(private, "kernels.so")
        source = [f"-I{jax.ffi.include_dir()}", str(_SOURCES / "bindings.cc")]
        _run([*command, "-shared", "-fPIC", *source, "-o", str(built)])
        return built.replace(folder / _name(key, built))


def _run(command: list[str]) -> None:
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    except FileNotFoundError:
        raise BuildError(f"there is no C++ compiler named {command[0]}") from None
    if done.returncode:
        lines = done.stderr.splitlines() or ["no message"]
        cause = next((line for line in lines if "error" in line), lines[-1])
        raise BuildError(f"{command[0]} could not compile the kernels ({cause.strip()})")
