import gc
import os
from pathlib import Path

import jax
import pytest
from jaxtyping import install_import_hook

# The shapes in these modules' annotations are checked whenever the suite runs them.
_SHAPED = ("metrics.tracing", "metrics.tape", "models.losses", "models.propagation")
install_import_hook([f"smgjax.{name}" for name in _SHAPED], "beartype.beartype")

# The suite keeps out of the user's cache, and its processes share what they compile.
os.environ.setdefault("SMGJAX_CACHE", str(Path(__file__).parents[1] / ".smgjax_cache"))

# JAX keeps millions of objects alive, and by default the collector walks them every few seconds.
gc.set_threshold(100_000, 20, 100)


@pytest.fixture(scope="session", autouse=True)
def compilation_cache():
    from smgjax.commands.workbench import start_jax
    from smgjax.training.config import ComputeConfig

    start_jax(ComputeConfig())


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


@pytest.fixture
def real_data():
    if not os.environ.get("SMGJAX_DATA"):
        pytest.skip("SMGJAX_DATA does not name a folder of real data")
