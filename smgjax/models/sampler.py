"""Drawing a batch on the device."""

import dataclasses
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from scipy.sparse import csr_array

from smgjax.errors import SmgjaxError
from smgjax.kernels import calls
from smgjax.models.interactions import Batch, Interactions


class Pool(NamedTuple):
    """What batches are drawn from.

    Attributes:
        users: Users to draw uniformly. One may stand here many times, or not at all.
        gaps: For each pair, how many lower-numbered items its user does not have.
    """

    users: Array
    gaps: Array


@dataclasses.dataclass(frozen=True)
class Sampler:
    """A user, one of that user's items, and negatives that are uniform among all the others.

    `by` says what is uniform: the user, as in the LightGCN authors' code, or the pair.
    """

    by: Literal["user", "pair"] = "user"

    def pool(self, train: csr_array) -> Pool:
        """Leaves out users who have no item, and those who have every one."""
        degrees = np.diff(train.indptr)
        shares = (degrees < train.shape[1]) * (degrees if self.by == "pair" else degrees > 0)
        if not shares.any():
            raise SmgjaxError("Every user has every item or none, so there is nothing to learn.")
        gaps = train.indices - (np.arange(train.nnz) - np.repeat(train.indptr[:-1], degrees))
        users = np.repeat(np.arange(len(degrees), dtype=np.int32), shares)
        return Pool(*jax.device_put((users, gaps.astype(np.int32))))

    def draw(self, key: Array, pool: Pool, data: Interactions, size: int, negatives: int) -> Batch:
        """A batch of that size. No draw is ever rejected, so the time is fixed."""
        bits = jax.random.bits(key, (2 + negatives, size), jnp.uint32)

        def below(row: Array, bound: Array | int) -> Array:
            bounds = jnp.broadcast_to(bound, row.shape).astype(row.dtype)
            return jax.lax.rem(row, bounds).astype(int)

        users = _at(pool.users, below(bits[0], len(pool.users)))
        first = _at(data.starts, users)
        degree = _at(data.starts, users + 1) - first
        positives = _at(data.pair_items, first + below(bits[1], degree))
        search = pool.gaps, first, degree, below(bits[2:], data.items - degree)
        native = data.products == "native"
        lacking = calls.nth_missing(*search) if native else nth_missing(*search, data.longest)
        return Batch(users, jnp.concatenate([positives[None], lacking]))


def nth_missing(gaps: Array, first: Array, degree: Array, ranks: Array, longest: int) -> Array:
    """The r-th item that a user lacks is r plus the number of their items with a gap up to r."""

    def narrow(level: Array, passed: Array) -> Array:
        further = passed + ((1 << longest.bit_length() - 1) >> level)
        gap = _at(gaps, first + jnp.minimum(further, degree) - 1)
        return jnp.where((further <= degree) & (gap <= ranks), further, passed)

    return ranks + jax.lax.fori_loop(0, longest.bit_length(), narrow, jnp.zeros_like(ranks))


def _at(array: Array, indices: Array) -> Array:
    return array.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)
