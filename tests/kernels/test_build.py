"""Other builds of the kernels, each in a process of its own."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from smgjax.kernels import build

COMPILER = shlex.split(os.environ.get("CXX", "c++"))


def python(*arguments, **environment):
    done = subprocess.run(
        [sys.executable, *arguments],
        env=os.environ | {"JAX_PLATFORMS": "cpu"} | environment,
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr[-4000:]
    return done.stdout.strip()


def run_checks(flags, **environment):
    """The lanes of a build that has passed the checks, and its file."""
    output = python("-m", "tests.kernels.checks", SMGJAX_CXXFLAGS=flags, **environment)
    lanes, library = output.split(maxsplit=1)
    return int(lanes), Path(library)


def test_the_kernels_are_built_wherever_there_is_a_compiler():
    """Otherwise a fault in the C++ would only make the other tests skip."""
    if not shutil.which(COMPILER[0]):
        pytest.skip(f"there is no C++ compiler named {COMPILER[0]}")
    assert build.unavailable() is None


@pytest.mark.slow
def test_under_the_address_sanitizer(kernels):
    # The sanitizer wraps C++ exceptions, so it must find their library already loaded.
    libraries = [
        subprocess.check_output([*COMPILER, f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    if not all(Path(each).is_absolute() for each in libraries):
        pytest.skip("the compiler has no address sanitizer library")
    _, library = run_checks(
        "-march=native -O1 -fsanitize=address",
        LD_PRELOAD=" ".join(libraries),
        ASAN_OPTIONS="detect_leaks=0",
    )
    assert b"__asan_report" in library.read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize(("lanes", "flags"), [(4, "-O1"), (8, "-O1 -march=native")])
def test_with_narrower_vectors(kernels, lanes, flags):
    if lanes >= (widest := build._loaded().smgjax_lanes()):
        pytest.skip(f"this processor's vectors have only {widest} lanes")
    assert run_checks(f"{flags} -DSMGJAX_LANES={lanes}")[0] == lanes
