import pytest

from smgjax.kernels import build


@pytest.fixture(params=["jax", "native"])
def native(request):
    """Runs a test on both paths."""
    if request.param == "native" and (reason := build.unavailable()):
        pytest.skip(reason)
    return request.param == "native"
