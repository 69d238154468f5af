import os

import jax
import pytest
from jaxtyping import install_import_hook

# The shapes in the annotations of these modules are checked whenever the suite runs them.
install_import_hook(["smgjax.models.losses", "smgjax.models.propagation"], "beartype.beartype")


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
