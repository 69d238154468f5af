"""Small logs as rows of (user, item, time), and a signal's scores on them."""

import numpy as np
from scipy.sparse import csr_array

from smgjax.blending.leaves import Fitted, Leaf
from smgjax.datasets.events import Events
from smgjax.datasets.holdout import Holdout
from smgjax.metrics.blends import with_settings
from smgjax.metrics.parsing import parse
from smgjax.signals.histories import Histories
from smgjax.signals.registry import SIGNALS
from tests.models.oracle import sparse
from tests.signals import oracle


def random_rows(shape, each=6, seed=0):
    """With repeats and tied times. User 1, item 2 and the last of each have no row."""
    rng = np.random.default_rng(seed)
    users, items = (np.delete(np.arange(n - 1), gap) for n, gap in zip(shape, (1, 2), strict=True))
    count = each * len(users)
    columns = rng.choice(users, count), rng.choice(items, count), rng.integers(12, size=count)
    return np.column_stack(columns).tolist()


def to_holdout(rows, shape, *, dated=False, **parts):
    users, items, times = np.array(sorted(rows)).T
    events = Events(shape, np.int32(users), np.int32(items), np.float64(times), dated)
    return Holdout(sparse(oracle.pairs(rows, shape)), sparse(np.zeros(shape)), events, **parts)


def without_times(matrix):
    return Holdout(sparse(matrix), csr_array(np.shape(matrix), dtype=np.float32))


def fitted(name, data, **settings):
    leaf = Leaf.of(with_settings(parse(name), settings), SIGNALS)
    return Fitted(leaf, leaf.fit(data))


def known_scores(signal, data):
    return signal.scores(Histories.of(data)).everywhere


def item_weights(signal, items):
    """Items × items: the scores of each history of one item."""
    return signal.scores(Histories.of_baskets([[item] for item in range(items)], items)).everywhere


def assert_close(found, expected, tolerance=1e-5):
    """Within that share of the largest entry."""
    assert found.shape == np.shape(expected)
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * np.abs(expected).max())
