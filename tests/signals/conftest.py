import pytest

from smgjax.kernels import build, sparse


@pytest.fixture(params=[True, False], ids=["kernels", "scipy"])
def either_route(request):
    """Runs the test with the kernels, and without them."""
    if request.param and (reason := build.unavailable()):
        pytest.skip(reason)
    with sparse.kernels(request.param):
        yield
