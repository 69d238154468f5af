import typing

import jax
import numpy as np
import pytest

from smgjax.models.interactions import Products, item_features, to_interactions
from smgjax.models.propagation import neighbour_sums, propagate
from tests.models import oracle
from tests.models.oracle import DIMENSIONS, ITEMS, USERS

every_form = pytest.mark.parametrize("products", typing.get_args(Products), indirect=True)
MATRIX = oracle.small_matrix()


def assert_is_the_map(function, exact, products):
    """Checks a linear function of a table, and its gradient, in the order of the ids."""
    data = to_interactions(oracle.sparse(MATRIX), products)
    rows = np.concatenate([data.user_rows, data.item_rows])
    table, slope = np.random.default_rng(0).standard_normal((2, len(rows), DIMENSIONS), np.float32)
    identity = np.eye(len(rows))
    linear = np.concatenate(exact(identity[:USERS], identity[USERS:]))

    @jax.jit
    def both_ways(table, slope, data):
        value, backward = jax.vjp(lambda x: function(x, data), table)
        return value, *backward(slope)

    value, gradient = jax.device_get(both_ways(table, slope, data))
    np.testing.assert_allclose(value[rows], linear @ table[rows], atol=1e-5)
    np.testing.assert_allclose(gradient[rows], linear.T @ slope[rows], atol=1e-5)


@every_form
@pytest.mark.parametrize("layers", [0, 1, 3])
def test_lightgcn_agrees_with_numpy(products, layers):
    assert_is_the_map(
        lambda table, data: propagate(table, data, layers),
        lambda users, items: oracle.lightgcn(MATRIX, users, items, layers),
        products,
    )


@every_form
def test_neighbour_sums_agree_with_numpy(products):
    assert_is_the_map(
        neighbour_sums, lambda users, items: (MATRIX @ items, MATRIX.T @ users), products
    )


def test_each_user_and_item_has_a_row_of_its_own():
    data = to_interactions(oracle.sparse(MATRIX), "csr")
    assert sorted(data.user_rows.tolist()) == list(range(USERS))
    assert sorted(data.item_rows.tolist()) == list(range(USERS, USERS + ITEMS))


def test_popularity_runs_from_zero_to_one():
    features = item_features(oracle.sparse([[1, 1, 0], [1, 0, 0], [1, 0, 0]]))
    np.testing.assert_allclose(features[:, 0], [1, 0.5, 0], atol=1e-6)
