import jax
import numpy as np
import pytest
from scipy import stats

from smgjax.errors import SmgjaxError
from smgjax.models.interactions import to_interactions
from smgjax.models.sampler import Sampler
from tests.models.oracle import ITEMS, USERS, small_matrix, sparse

FULL, EMPTY, ALL_BUT_ONE = 0, 1, 2


def awkward_matrix():
    matrix = small_matrix()
    matrix[FULL] = matrix[ALL_BUT_ONE] = 1
    matrix[ALL_BUT_ONE, 5] = 0
    matrix[3:6] = 0
    matrix[3, 0] = matrix[4, -1] = matrix[5, :8] = 1
    return matrix


def draw(by, matrix, seed=0):
    sampler, train = Sampler(by), sparse(matrix)
    function = jax.jit(Sampler.draw, static_argnums=(0, 4, 5))
    arguments = jax.random.key(seed), sampler.urn(train), to_interactions(train, "csr")
    return jax.device_get(function(sampler, *arguments, 40_000, 3))


def counts(users, items):
    table = np.zeros((USERS, ITEMS))
    np.add.at(table, (np.broadcast_to(users, items.shape), items), 1)
    return table


def assert_follows(found, shares):
    assert not found[shares == 0].any()
    expected = found.sum() * shares[shares > 0] / shares.sum()
    assert stats.chisquare(found[shares > 0], expected).pvalue > 1e-4


@pytest.mark.parametrize("by", ["user", "pair"])
def test_positives_are_uniform_and_users_with_every_item_or_none_are_left_out(by):
    matrix = awkward_matrix()
    batch = draw(by, matrix)
    matrix[FULL] = 0
    shares = matrix if by == "pair" else matrix / matrix.sum(axis=1, keepdims=True).clip(1)
    assert_follows(counts(batch.users, batch.items[0]), shares)
    assert not np.isin(batch.users, [FULL, EMPTY]).any()


@pytest.mark.parametrize("by", ["user", "pair"])
def test_negatives_are_uniform_among_the_items_that_a_user_lacks(by):
    matrix = awkward_matrix()
    batch = draw(by, matrix)
    lacks = 1 - matrix
    visits = np.bincount(batch.users, minlength=USERS)[:, None]
    shares = visits * lacks / lacks.sum(axis=1, keepdims=True).clip(1)
    assert_follows(counts(batch.users, batch.items[1:]), shares)


def test_negatives_of_one_draw_are_independent():
    batch = draw("user", awkward_matrix())
    first, second = batch.items[1:3, batch.users == 3]
    assert np.mean(first == second) == pytest.approx(1 / (ITEMS - 1), abs=0.02)


def test_the_key_decides_the_batch():
    first, again, other = (draw("user", awkward_matrix(), seed) for seed in (0, 0, 1))
    np.testing.assert_array_equal(first.items, again.items)
    assert np.mean(first.items != other.items) > 0.5


def test_data_with_nothing_to_learn_is_refused():
    with pytest.raises(SmgjaxError, match="every item or none"):
        Sampler().urn(sparse([[1, 1], [0, 0]]))
