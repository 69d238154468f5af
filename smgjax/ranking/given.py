"""The top K by scores that are computed on the host, as a signal's are."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import NDArray

from smgjax.ranking import blocked
from smgjax.ranking.blocked import Query, Top
from smgjax.signals.contract import BLOCK_FLOATS, Scores


def ranked_blocks(
    score: Callable[[NDArray[np.integer]], Scores],
    catalogue: tuple[Any, ...],
    users: NDArray[np.integer],
    k: int,
) -> Iterator[tuple[NDArray[np.int32], Top]]:
    """As `full.ranked_blocks`. A single row of scores stands for every user."""
    order, _, starts, seen = map(np.asarray, catalogue)
    if len(shared := score(np.resize(users, 2))) == 1:
        # Only the leading items can reach a top, however large the catalogue is.
        most = k + np.diff(starts).max()
        kept = np.sort(np.argsort(-shared[0, order], kind="stable")[:most])
        places = np.full(len(order), len(kept), np.int32)
        places[kept] = np.arange(len(kept))
        order, seen = order[kept], places[seen]
    size = -(-len(users) // -(-len(users) // max(1, BLOCK_FLOATS // len(order))))
    on_device = jax.device_put((order, starts, seen))
    for first in range(0, len(users), size):
        block = np.resize(users[first : first + size], size).astype(np.int32)
        scores = (shared if len(shared) == 1 else score(block)).take(order, axis=1)
        yield block, _top(k, scores.astype(np.float32, copy=False), block, *on_device)


@functools.partial(jax.jit, static_argnums=0)
def _top(k: int, scores: Array, users: Array, order: Array, starts: Array, seen: Array) -> Top:
    spans, count = jnp.stack([starts[users], starts[users + 1]], axis=1), jnp.int32(len(users))
    rows = jnp.broadcast_to(scores, (len(users), len(order)))
    query = Query(users, order, order, spans, seen, count)
    items, best, finite = blocked.top_k(lambda own: own, (rows,), query, k, len(users))
    return jnp.where(items < 0, -1, order[items]), best, finite
