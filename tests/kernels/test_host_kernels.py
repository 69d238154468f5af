import numpy as np
import pytest
from scipy.sparse import csr_array

from smgjax.kernels import sparse
from tests.kernels import host_checks

WIDTHS = (1, 7, 16, 37, 243)


@pytest.mark.usefixtures("either_route")
@pytest.mark.parametrize("shape", [*((9, 11, x) for x in WIDTHS), (1, 1, 1), (500, 90, 19)])
def test_products(shape):
    host_checks.check_products(*shape)


@pytest.mark.usefixtures("either_route")
@pytest.mark.parametrize("shape", [(1, 1, 1), (9, 11, 7), (500, 90, 411)])
@pytest.mark.parametrize(("count", "diagonal"), [(1, 0), (5, 3), (1000, 0)])
def test_strongest(shape, count, diagonal):
    host_checks.check_strongest(*shape, count, diagonal)


@pytest.mark.usefixtures("either_route")
@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("count", [1, 5, 300])
def test_best_places(width, count):
    host_checks.check_best_places(width, count)


@pytest.mark.parametrize("width", WIDTHS)
def test_solve_rows(kernels, width):
    host_checks.check_solve_rows(width)


@pytest.mark.parametrize("places", WIDTHS)
@pytest.mark.parametrize("terms", [1, 6])
def test_the_listwise_softmax_and_ndcg(kernels, places, terms):
    host_checks.check_lists(places, terms)


@pytest.mark.usefixtures("either_route")
def test_shapes_that_do_not_fit_never_reach_a_kernel():
    a = csr_array(np.ones((2, 3), np.float32))
    with pytest.raises(ValueError, match="cannot be multiplied"):
        sparse.product(a, a)
    with pytest.raises(ValueError, match="cannot be multiplied"):
        sparse.strongest(a, a, 1)
    with pytest.raises(ValueError, match="Expected scores"):
        sparse.best_places(np.ones((2, 4), np.float32), a, np.arange(4, dtype=np.int32), 1)


def test_work_on_other_cores_keeps_its_order_and_its_route():
    for native in (True, False):
        with sparse.kernels(native):
            found = list(sparse.on_cores(lambda task: (task, sparse.is_native()), range(9)))
        assert found == [(task, native) for task in range(9)]
