"""The measures of `measures.py` in float32, for rankings that stay on their device."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int
from scipy.sparse import csr_array

from smgjax.ranking.measures import ideal_gains


class Relevance(NamedTuple):
    """Each user's relevant items in rising order, as a sparse matrix's rows, and the best gain."""

    starts: Array
    items: Array
    grades: Array
    ideal: Array


def to_relevance(held_out: csr_array, k: int) -> Relevance:
    relevant = csr_array(held_out.multiply(held_out > 0))
    relevant.eliminate_zeros()
    relevant.sort_indices()
    indices = (array.astype(np.int32) for array in (relevant.indptr, relevant.indices))
    floats = (array.astype(np.float32) for array in (relevant.data, ideal_gains(relevant, k)))
    return Relevance(*jax.device_put((*indices, *floats)))


@functools.partial(jax.jit, static_argnames=("k", "mrr"))
def measure(
    top: Int[Array, "users places"], users: Array, relevance: Relevance, *, k: int, mrr: bool
) -> dict[str, Array]:
    first, end = relevance.starts[users, None], relevance.starts[users + 1, None]
    place = jnp.broadcast_to(first, top.shape)
    for level in reversed(range(len(relevance.items).bit_length())):  # A binary search.
        further = place + (1 << level)
        passed = (further < end) & (relevance.items.at[further].get(mode="clip") <= top)
        place = jnp.where(passed, further, place)
    grades = jnp.where(relevance.items[place] == top, relevance.grades[place], 0)
    ranks = jnp.arange(1, top.shape[1] + 1)
    return {
        f"recall@{k}": (grades > 0).sum(axis=1) / (end - first)[:, 0],
        f"ndcg@{k}": (grades / jnp.log2(ranks + 1)).sum(axis=1) / relevance.ideal[users],
        **({f"mrr@{k}": ((grades > 0) / ranks).max(axis=1)} if mrr else {}),
    }
