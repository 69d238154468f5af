import gc
import os
import re
from pathlib import Path

import jax
import pytest
from jaxtyping import install_import_hook

# The shapes in these modules' annotations are checked whenever the suite runs them.
_SHAPED = ("metrics.tracing", "metrics.interpreter", "models.losses", "models.propagation")
install_import_hook([f"smgjax.{name}" for name in _SHAPED], "beartype.beartype")

_ROOT = Path(__file__).parents[1]

# The suite keeps out of the user's cache, and its processes share what they compile.
os.environ.setdefault("SMGJAX_CACHE", str(_ROOT / ".smgjax_cache"))

if not os.environ.get("SMGJAX_DATA") and (_beside := _ROOT.parent / "shared" / "data").is_dir():
    os.environ["SMGJAX_DATA"] = str(_beside)

_EXCUSED = re.compile("SMGJAX_DATA|this processor")
"""The reasons for a skip that no installation can remove."""

# JAX keeps millions of objects alive, and by default the collector walks them every few seconds.
gc.set_threshold(100_000, 20, 100)


def pytest_addoption(parser):
    about = "Fail a test that skips for lack of a package or a program."
    parser.addoption("--forbid-skips", action="store_true", help=about)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "real_data" in item.fixturenames:
            item.add_marker("slow")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _forbid_skip((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _forbid_skip((yield), collector.config)


def _forbid_skip(report, config):
    if report.skipped and config.getoption("forbid_skips") and not hasattr(report, "wasxfail"):
        *_, reason = report.longrepr
        if not _EXCUSED.search(reason):
            report.outcome, report.longrepr = "failed", f"{reason} (--forbid-skips)"
    return report


@pytest.fixture(scope="session", autouse=True)
def compilation_cache():
    from smgjax.commands.inputs import start_jax
    from smgjax.training.config import ComputeConfig

    start_jax(ComputeConfig())


@pytest.fixture
def unoptimised():
    """XLA compiles sooner, to slower code: for tiny programs that each run once."""
    name = "jax_disable_most_optimizations"
    before = jax.config.values[name]
    jax.config.update(name, True)
    yield
    jax.config.update(name, before)


@pytest.fixture
def brief_surrogate(monkeypatch):
    """For a test of what a search does with a surrogate, whatever that has learned."""
    monkeypatch.setattr("smgjax.searching.surrogate._STEPS", 10)


@pytest.fixture
def compilations():
    """A list that grows by one whenever JAX compiles a program, or fetches it from its cache."""
    seen = []

    def listen(event, duration, **details):
        if event == "/jax/core/compile/backend_compile_duration":
            seen.append(details.get("fun_name"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets. A test that asks for it counts as slow."""
    if not os.environ.get("SMGJAX_DATA"):
        pytest.skip("SMGJAX_DATA is not set")
    return Path(os.environ["SMGJAX_DATA"])
