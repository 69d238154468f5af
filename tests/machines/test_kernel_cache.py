"""The real compiler on a source of one line, which builds in a moment."""

import os
import shlex
import shutil
from pathlib import Path

import pytest

from smgjax.kernels import build
from smgjax.metrics.language import PAPER
from smgjax.training.config import ComputeConfig
from smgjax.training.resources import choose_route

COMPILER = os.environ.get("CXX", "c++")
GONE = "no-such-compiler"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    sources = tmp_path / "csrc"
    sources.mkdir()
    (sources / "bindings.cc").write_text('extern "C" int answer() { return 42; }')
    monkeypatch.setattr(build, "_SOURCES", sources)
    monkeypatch.setattr(build, "_library", build._library.__wrapped__)
    monkeypatch.setenv("SMGJAX_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("SMGJAX_CXXFLAGS", raising=False)
    return tmp_path / "cache"


@pytest.fixture
def compiler():
    if not shutil.which(shlex.split(COMPILER)[0]):
        pytest.skip(f"there is no C++ compiler named {COMPILER}")


def use_processor(flags, tmp_path, monkeypatch):
    (tmp_path / "cpuinfo").write_text(f"processor\t: 0\nflags\t\t: {flags}\n")
    monkeypatch.setattr(build, "_CPUINFO", tmp_path / "cpuinfo")


@pytest.mark.parametrize("kept", [0, 0.3, 0.99])
def test_a_truncated_library_is_built_again(compiler, cache, tmp_path, monkeypatch, kept):
    name = Path(build._load_or_build()._name).name
    copy = shutil.copytree(cache, tmp_path / "copy") / "kernels"  # The first is in use.
    whole = (copy / name).stat().st_size
    os.truncate(copy / name, int(kept * whole))
    monkeypatch.setenv("SMGJAX_CACHE", str(copy.parent))
    assert build._load_or_build().answer() == 42
    assert [path.stat().st_size for path in copy.iterdir()] == [whole]


def test_a_library_loads_once_the_compiler_is_gone(compiler, monkeypatch):
    build._load_or_build()
    monkeypatch.setenv("PATH", "")
    assert build._load_or_build().answer() == 42
    monkeypatch.setenv("CXX", GONE)
    assert build._load_or_build().answer() == 42


def test_a_changed_source_is_built_again(compiler):
    build._load_or_build()
    (build._SOURCES / "bindings.cc").write_text('extern "C" int answer() { return 43; }')
    assert build._load_or_build().answer() == 43


def test_only_a_build_for_no_one_processor_loads_on_another(compiler, tmp_path, monkeypatch):
    use_processor("sse2 avx2 avx512f", tmp_path, monkeypatch)
    build._load_or_build()
    monkeypatch.setenv("SMGJAX_CXXFLAGS", "-O1")
    build._load_or_build()
    use_processor("sse2 avx2", tmp_path, monkeypatch)
    monkeypatch.setenv("CXX", GONE)
    assert build._load_or_build().answer() == 42
    monkeypatch.delenv("SMGJAX_CXXFLAGS")
    assert GONE in build.unavailable()


def test_a_compiler_that_rejects_march_native_builds_without_it(compiler, tmp_path, monkeypatch):
    picky = tmp_path / "picky"
    picky.write_text(
        'case "$*" in *-march=native*) echo "error: unknown -march" >&2; exit 1;; esac\n'
        f'exec {COMPILER} "$@"\n'
    )
    monkeypatch.setenv("CXX", shlex.join(["sh", str(picky)]))
    monkeypatch.setenv("SMGJAX_CXXFLAGS", "-march=native")
    assert "unknown -march" in build.unavailable()  # Flags that were asked for are never dropped.
    monkeypatch.delenv("SMGJAX_CXXFLAGS")
    assert build._load_or_build().answer() == 42


@pytest.mark.parametrize(
    ("variable", "value", "reason"),
    [
        ("CXX", GONE, f"there is no C++ compiler named {GONE}"),
        ("CXX", "false", "false could not compile the kernels (no message)"),
        ("CXX", '"g++ -O2', "$CXX cannot be read (no closing quotation)"),
        ("SMGJAX_CXXFLAGS", "'-O2", "$SMGJAX_CXXFLAGS cannot be read (no closing quotation)"),
    ],
)
def test_with_no_working_compiler_pure_jax_runs_and_says_why(monkeypatch, variable, value, reason):
    monkeypatch.setenv(variable, value)
    route = choose_route(ComputeConfig(schedule="cores"), PAPER)
    assert route.describe() == f"cpu, pure JAX: {reason}"
