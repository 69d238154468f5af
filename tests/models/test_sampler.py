import jax
import numpy as np
import pytest
from scipy import stats

from smgjax.datasets.retrieval.pools import to_shortlist
from smgjax.errors import SmgjaxError
from smgjax.models.interactions import Batch, to_interactions
from smgjax.models.sampler import Sampler, picked
from tests.models.oracle import ITEMS, USERS, small_matrix, sparse

FULL, EMPTY, ALL_BUT_ONE = 0, 1, 2


def awkward_matrix():
    matrix = small_matrix()
    matrix[FULL] = matrix[ALL_BUT_ONE] = 1
    matrix[ALL_BUT_ONE, 5] = 0
    matrix[3:6] = 0
    matrix[3, 0] = matrix[4, -1] = matrix[5, :8] = 1
    return matrix


def draw(by, matrix, seed=0, shortlist=None):
    sampler, train = Sampler(by), sparse(matrix)
    function = jax.jit(Sampler.draw, static_argnums=(0, 4, 5))
    arguments = jax.random.key(seed), sampler.urn(train, shortlist), to_interactions(train, "csr")
    return jax.device_get(function(sampler, *arguments, 40_000, 3)._replace(key=None))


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


def test_with_a_shortlist_both_positives_and_negatives_come_from_it():
    matrix, allowed = awkward_matrix(), np.random.default_rng(0).random((USERS, ITEMS)) < 0.5
    batch = draw("pair", matrix, shortlist=to_shortlist(list(map(np.flatnonzero, allowed))))
    has, lacks = allowed * matrix, allowed * (1 - matrix)
    assert_follows(counts(batch.users, batch.items[0]), has * lacks.any(axis=1, keepdims=True))
    visits = np.bincount(batch.users, minlength=USERS)[:, None]
    shares = visits * lacks / lacks.sum(axis=1, keepdims=True).clip(1)
    assert_follows(counts(batch.users, batch.items[1:]), shares)


def test_hard_negatives_are_drawn_by_the_softmax_of_their_scores():
    scores, size = np.array([0.0, 1.0, 2.5, -1.0], np.float32), 10_000
    batch = Batch(np.zeros(size, int), np.tile(np.array([9, 0, 1, 2, 3])[:, None], size))
    found = jax.jit(picked, static_argnums=3)(
        jax.random.key(0), batch, np.tile(scores[:, None], size), 2
    )
    assert (found.items[0] == 9).all()
    assert_follows(np.bincount(found.items[1:].ravel()), np.exp(scores.astype(float)))
