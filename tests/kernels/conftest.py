import pytest

from smgjax.kernels import build
from tests.signals.conftest import either_route  # noqa: F401


@pytest.fixture
def kernels():
    """Skips the test where the kernels cannot be had. Afterwards, no thread is left spare."""
    if reason := build.unavailable():
        pytest.skip(reason)
    yield
    build.set_spare_threads(0)
