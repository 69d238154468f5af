"""Compiles the kernels for this processor on first use, and loads them.

Building here, not at install time, picks the widest instruction set that the machine has, matches
the installed jaxlib, and lets the package install where there is no compiler.
"""

import ctypes
import functools
import hashlib
import os
import shlex
import subprocess
from pathlib import Path

import filelock
import jax
import jaxlib

from smgjax.cache import cache_folder
from smgjax.metrics.numerics import TINY
from smgjax.metrics.operators import PRIMITIVES

_TARGET = "smgjax_kernel"
_SOURCES = Path(__file__).parent / "csrc"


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


def _loaded() -> ctypes.CDLL:
    if isinstance(library := _library(), BuildError):
        raise library
    return library


@functools.cache
def _library() -> ctypes.CDLL | BuildError:
    try:
        library = ctypes.CDLL(str(_build()))
    except BuildError as error:
        return error
    except OSError as error:
        return BuildError(f"the kernels could not be built or loaded ({error})")
    jax.ffi.register_ffi_target(_TARGET, jax.ffi.pycapsule(library.smgjax_kernel), platform="cpu")
    return library


def _build() -> Path:
    command = [
        *shlex.split(os.environ.get("CXX", "c++")),
        *("-std=c++17", "-O2", "-fpeel-loops", "-ffp-contract=fast", "-fno-math-errno", "-w"),
        *shlex.split(os.environ.get("SMGJAX_CXXFLAGS", "-march=native")),
        "-DSMGJAX_OPERATORS=" + ",".join(each.name.upper() for each in PRIMITIVES),
        f"-DSMGJAX_TINY={TINY}",
    ]
    # The compiler's macros name its version and the instruction set, so machines can share a cache.
    macros = sorted(_run([*command, "-dM", "-E", "-x", "c++", os.devnull]).splitlines())
    sources = [path.read_bytes() for path in sorted(_SOURCES.iterdir())]
    key = hashlib.sha256(repr((command, macros, sources, jaxlib.__version__)).encode())
    path = cache_folder("kernels") / f"{key.hexdigest()[:24]}.so"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(path.with_suffix(".lock")):
            if not path.exists():
                partial = path.with_suffix(".part")
                source = [f"-I{jax.ffi.include_dir()}", str(_SOURCES / "bindings.cc")]
                _run([*command, "-shared", "-fPIC", *source, "-o", str(partial)])
                partial.replace(path)
    return path


def _run(command: list[str]) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    except FileNotFoundError:
        raise BuildError(f"there is no C++ compiler named {command[0]}") from None
    if done.returncode:
        lines = done.stderr.splitlines() or ["no message"]
        cause = next((line for line in lines if "error" in line), lines[-1])
        raise BuildError(f"{command[0]} could not compile the kernels ({cause.strip()})")
    return done.stdout
