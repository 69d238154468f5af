"""Drawing a batch on the device."""

import dataclasses
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import NDArray
from scipy.sparse import csr_array

from smgjax.errors import SmgjaxError
from smgjax.kernels import calls
from smgjax.models.interactions import Batch, Interactions

_CANDIDATES_FOR_ONE, _FEWEST_CANDIDATES = 4, 8


class Listed(NamedTuple):
    """The pairs that are on a shortlist, as its places. Query i has `widths[i]` of those."""

    shortlist: Array
    widths: Array
    starts: Array
    places: Array


class Urn(NamedTuple):
    """What batches are drawn from.

    Attributes:
        users: Users to draw uniformly. One may stand here many times, or not at all.
        gaps: For each pair, how many lower-numbered items its user does not have.
        listed: If it is given, positives and negatives alike come from a shortlist.
    """

    users: Array
    gaps: Array
    listed: Listed | None = None


@dataclasses.dataclass(frozen=True)
class Sampler:
    """A user, one of that user's items, and negatives among all the others.

    Attributes:
        by: What is uniform: the user, as in the LightGCN authors' code, or the pair.
        hard: Whether negatives are `picked` by their scores, out of more that are uniform.
    """

    by: Literal["user", "pair"] = "user"
    hard: bool = False

    def urn(self, train: csr_array, shortlist: NDArray[np.int32] | None = None) -> Urn:
        """Leaves out users who have no item, and those who have every one."""
        widths: Any = train.shape[1]
        if shortlist is not None:
            owners = np.repeat(np.arange(len(shortlist)), shortlist.shape[1])
            found = train[owners, shortlist.clip(0).ravel()].reshape(shortlist.shape)
            train, widths = csr_array(found * (shortlist >= 0)), (shortlist >= 0).sum(axis=1)
        degrees = np.diff(train.indptr)
        shares = (degrees < widths) * (degrees if self.by == "pair" else degrees > 0)
        if not shares.any():
            raise SmgjaxError(
                "Every user has every item or none, so there is nothing to learn."
                if shortlist is None
                else "No training query has both a relevant document and another in its pool."
            )
        gaps = train.indices - (np.arange(train.nnz) - np.repeat(train.indptr[:-1], degrees))
        users: Any = np.repeat(np.arange(len(degrees)), shares)
        parts: Any = shortlist, widths, train.indptr, train.indices
        urn = Urn(users, gaps, None if shortlist is None else Listed(*parts))
        return jax.device_put(jax.tree.map(lambda array: array.astype(np.int32), urn))

    def candidates(self, negatives: int) -> int:
        """How many are drawn uniformly, for a loss that takes so many."""
        more = max(_CANDIDATES_FOR_ONE * negatives, _FEWEST_CANDIDATES)
        return more if self.hard and negatives else negatives

    def draw(self, key: Array, urn: Urn, data: Interactions, size: int, negatives: int) -> Batch:
        """A batch with uniform negatives. No draw is ever rejected, so the time is fixed."""
        bits = jax.random.bits(key, (2 + negatives, size), jnp.uint32)

        def below(row: Array, bound: Array | int) -> Array:
            bounds = jnp.broadcast_to(bound, row.shape).astype(row.dtype)
            return jax.lax.rem(row, bounds).astype(int)

        users, listed = _at(urn.users, below(bits[0], len(urn.users))), urn.listed
        starts, own = (data.starts, data.pair_items) if listed is None else listed[2:]
        width = data.items if listed is None else _at(listed.widths, users)
        first = _at(starts, users)
        degree = _at(starts, users + 1) - first
        positives = _at(own, first + below(bits[1], degree))
        search = urn.gaps, first, degree, below(bits[2:], width - degree)
        native = data.products == "native" and negatives
        lacking = calls.nth_missing(*search) if native else nth_missing(*search, data.longest)
        items = jnp.concatenate([positives[None], lacking])
        items = items if listed is None else listed.shortlist[users, items]
        return Batch(users, items, jax.random.fold_in(key, 1))


def picked(key: Array, batch: Batch, weights: Array, negatives: int) -> Batch:
    """The batch with so many of its negatives, each drawn in proportion to exp(its weight)."""
    rows = jax.random.categorical(key, weights, axis=0, shape=(negatives, weights.shape[1]))
    chosen = jnp.take_along_axis(batch.items[1:], rows, axis=0)
    return batch._replace(items=jnp.concatenate([batch.items[:1], chosen]))


def nth_missing(gaps: Array, first: Array, degree: Array, ranks: Array, longest: int) -> Array:
    """The r-th item that a user lacks is r plus the number of their items with a gap up to r."""

    def narrow(level: Array, passed: Array) -> Array:
        further = passed + ((1 << longest.bit_length() - 1) >> level)
        gap = _at(gaps, first + jnp.minimum(further, degree) - 1)
        return jnp.where((further <= degree) & (gap <= ranks), further, passed)

    return ranks + jax.lax.fori_loop(0, longest.bit_length(), narrow, jnp.zeros_like(ranks))


def _at(array: Array, indices: Array) -> Array:
    return array.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)
