"""The top K in pure JAX, a block of scores at a time."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

Top = tuple[Array, Array, Array]
"""Each user's best items (-1 for none), their scores, and whether none was NaN or +inf."""

_SEEN_AT_ONCE = 64


class Query(NamedTuple):
    """A block of users to rank for.

    Attributes:
        spans: For each user, where their items start and end in `seen`.
        count: How many of the users are real. The rest pad the block.
        lexical: Users × items, where formulas may read it.
    """

    users: Array
    items: Array
    features: Array
    spans: Array
    seen: Array
    count: Array  # type: ignore[assignment]
    lexical: Array | None = None


def in_blocks(function: Callable[..., Any], arrays: tuple[Array, ...], size: int) -> Any:
    """Maps over blocks of the arrays' first axis, and joins the results on their last."""
    length = len(arrays[0])
    count = -(-length // size)
    size = -(-length // count)
    blocks = [
        jnp.pad(each, [(0, count * size - length), (0, 0)]).reshape(count, size, -1)
        for each in arrays
    ]
    return jax.tree.map(
        lambda x: jnp.moveaxis(x, 0, -2).reshape(*x.shape[1:-1], -1)[..., :length],
        jax.lax.map(lambda block: function(*block), blocks),
    )


def top_k(
    rows: Callable[..., Array],
    of_users: tuple[Array, ...],
    query: Query,
    k: int,
    users_at_once: int,
) -> Top:
    """Of equal scores, the earlier item wins.

    `rows` gives some users' scores for every item, from their rows `of_users` and of any `lexical`.
    """
    size = len(query.users)
    step = min(users_at_once, size)

    def fill(block: Array, top: Top) -> Top:
        first = jnp.minimum(block * step, size - step)
        spans, *own = (
            jax.lax.dynamic_slice_in_dim(x, first, step)
            for x in (query.spans, *of_users, query.lexical)
            if x is not None
        )
        scores = _without_seen(rows(*own), spans, query.seen)
        usable = scores < jnp.inf
        # Adding zero would be optimised away, and `top_k` puts +0 before -0.
        scores = jnp.where(usable, jnp.where(scores == 0, 0, scores), -jnp.inf)
        best, items = _largest(scores, k)
        found = jnp.where(best > -jnp.inf, items, -1), best, usable.all(axis=1)
        return jax.tree.map(
            lambda x, y: jax.lax.dynamic_update_slice_in_dim(x, y, first, 0), top, found
        )

    return jax.lax.fori_loop(0, -(-query.count // step), fill, nothing(size, k))


def _largest(scores: Array, k: int) -> tuple[Array, Array]:
    """`lax.top_k`, which sorts on a GPU, among the K runs of items that have the highest maxima."""
    users, items = scores.shape
    run = 1 << math.isqrt(items // k).bit_length()
    if items < 2 * k * run:
        return jax.lax.top_k(scores, k)
    padded = jnp.pad(scores, [(0, 0), (0, -items % run)], constant_values=-jnp.inf)
    runs = padded.reshape(users, -1, run)
    chosen = jnp.sort(jax.lax.top_k(runs.max(axis=2), k)[1])
    listed = jnp.take_along_axis(runs, chosen[..., None], axis=1, mode="clip")
    best, places = jax.lax.top_k(listed.reshape(users, -1), k)
    return best, jnp.take_along_axis(chosen, places // run, axis=1) * run + places % run


def nothing(users: int, k: int) -> Top:
    """The top of users who have not been ranked."""
    shape = users, k
    return (
        jnp.full(shape, -1, jnp.int32),
        jnp.full(shape, -jnp.inf, jnp.float32),
        jnp.ones(users, bool),
    )


def _without_seen(scores: Array, spans: Array, seen: Array) -> Array:
    def hide(chunk: Array, scores: Array) -> Array:
        places = spans[:, :1] + chunk * _SEEN_AT_ONCE + jnp.arange(_SEEN_AT_ONCE)
        items = jnp.where(places < spans[:, 1:], seen.at[places].get(mode="clip"), scores.shape[1])
        return scores.at[jnp.arange(len(scores))[:, None], items].set(-jnp.inf, mode="drop")

    chunks = -(-jnp.max(spans[:, 1] - spans[:, 0]) // _SEEN_AT_ONCE)
    return jax.lax.fori_loop(0, chunks, hide, scores)
