import pytest

from smgjax.kernels import build


@pytest.fixture
def kernels():
    """Skips the test where the kernels cannot be had. Afterwards, no thread is left spare."""
    if reason := build.unavailable():
        pytest.skip(reason)
    yield
    build.set_spare_threads(0)
