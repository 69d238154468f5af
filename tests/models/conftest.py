import pytest

from smgjax.kernels import build


@pytest.fixture
def products(request):
    """A form of the graph product. The native one is skipped where it cannot be had."""
    if request.param == "native" and (reason := build.unavailable()):
        pytest.skip(reason)
    return request.param
