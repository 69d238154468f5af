import numpy as np
import pytest

from smgjax.signals.histories import Histories
from tests.signals import oracle
from tests.signals.world import random_rows, to_holdout, without_times

SHAPE = 11, 9


@pytest.mark.parametrize("counts", [False, True])
@pytest.mark.parametrize(("recent", "half_life"), [(0, 0), (0.5, 0), (0, 3), (2, 7)])
def test_weights_with_tied_times_and_repeats(recent, half_life, counts):
    rows = random_rows(SHAPE)
    histories = Histories.of(to_holdout(rows, SHAPE))
    expected = oracle.history(rows, SHAPE, recent, half_life, counts)
    for users in (slice(None), slice(3, 6), np.array([10, 4, 1, 4, 0]), np.array([1]), slice(0)):
        found = histories[users].matrix(recent, half_life, counts=counts)
        np.testing.assert_allclose(found.toarray(), expected[users], rtol=1e-5)


def test_rows_of_one_moment_weigh_alike():
    data = to_holdout([(0, 0, 1), (0, 1, 5), (0, 2, 5), (1, 2, 5)], (2, 3))
    found = Histories.of(data).matrix(recent=1).toarray()
    np.testing.assert_array_equal(found, [[0.25, 1, 1], [0, 0, 1]])


def test_a_basket_has_an_order_but_no_ages():
    found = Histories.of_baskets([[2, 0, 2, 1], [], [1]], 3).matrix(recent=1, half_life=1)
    np.testing.assert_array_equal(found.toarray(), [[0.25, 1, 0.5], [0, 0, 0], [0, 1, 0]])


def test_without_times_no_row_is_older():
    matrix = np.tri(4, 5)
    found = Histories.of(without_times(matrix)).matrix(recent=1, half_life=1)
    np.testing.assert_array_equal(found.toarray(), matrix)


def test_the_oldest_row_keeps_a_weight_that_is_a_normal_number():
    data = to_holdout([(0, item, 1000 * item) for item in range(300)], (1, 300))
    found = Histories.of(data).matrix(recent=0.5, half_life=0.001)
    assert found.nnz == 300 and found.data.min() >= np.finfo(np.float32).tiny
