"""Ranking by brute force, and small worlds to rank in."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from scipy.sparse import csr_array

from smgjax.metrics.tracing import MAX_LEARNED, FormulaParams
from smgjax.ranking.full import Blocks, Model, rank, to_catalogue
from tests.metrics import oracle


class World(NamedTuple):
    users: np.ndarray
    items: np.ndarray
    seen: np.ndarray
    features: np.ndarray
    params: FormulaParams

    def catalogue(self):
        return to_catalogue(csr_array(self.seen), self.features)

    def model(self):
        vectors = (jnp.asarray(each, jnp.float32) for each in (self.users, self.items))
        return Model(*vectors, self.params)

    def rank(self, scorer, metric, k, blocks=None, users=None):
        users = np.arange(len(self.users)) if users is None else users
        return rank(scorer, metric, self.model(), self.catalogue(), users, k, blocks or Blocks())

    def scores(self, tree, **options):
        """Every score in float64, and the error that float32 may put on it."""
        users, items = (each.astype(np.float32) for each in (self.users, self.items))
        return oracle.with_tolerance(
            tree, users[:, None], items, self.params, self.features, **options
        )


def random_world(users, items, dimensions, seed=0):
    """Each user has seen 30% of the items, but the first has seen none, and the last nearly all."""
    rng = np.random.default_rng(seed)

    def normal(*shape):
        return rng.normal(size=shape).astype(np.float32)

    seen = np.argsort(rng.random((users, items))) < 0.3 * items
    seen[0], seen[-1] = False, np.arange(items) > 1
    params = FormulaParams(
        jnp.asarray(0.05 * normal(MAX_LEARNED)), jnp.asarray(1 + 0.2 * normal(dimensions))
    )
    features = rng.uniform(0.1, 1, (items, 1)).astype(np.float32)
    return World(normal(users, dimensions), normal(items, dimensions), seen, features, params)


def best(scores, seen, k, order=None):
    """Each row's best unseen columns, and -1 past them. Ties go to the earlier one in `order`."""
    order = np.arange(scores.shape[1]) if order is None else np.asarray(order)
    open_scores = np.where(seen, -np.inf, scores)
    top = order[np.argsort(-open_scores[:, order], axis=1, kind="stable")[:, :k]]
    return np.where(np.take_along_axis(open_scores, top, 1) > -np.inf, top, -1)


def assert_ranks(items, scores, exact, tolerance, seen, label=""):
    """Checks a top K, allowing only the swaps that rounding explains. Says if it had none."""
    usable = np.isfinite(tolerance).all(axis=1)
    items, scores = np.asarray(items)[usable], np.asarray(scores)[usable]
    exact, tolerance, seen = exact[usable], tolerance[usable], seen[usable]
    expected = best(exact, seen, items.shape[1])
    np.testing.assert_array_equal(items < 0, expected < 0, label)
    assert (scores[items < 0] == -np.inf).all(), label
    for user, row in enumerate(items):
        listed = row[row >= 0]
        if not len(listed):
            continue
        own = scores[user, : len(listed)]
        assert len(set(listed)) == len(listed) and not seen[user, listed].any(), label
        assert (np.diff(own) <= 0).all(), label
        oracle.assert_close(own, exact[user, listed], tolerance[user, listed], label)
        left = np.setdiff1d(np.flatnonzero(~seen[user]), listed)
        assert (exact[user, left] - tolerance[user, left] <= own[-1]).all(), label
    return bool(usable.all() and (items == expected).all())
