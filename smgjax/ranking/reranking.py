"""The top K of a shortlist for each query, which is all that is scored in a large collection."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from smgjax.models.interactions import with_lexical
from smgjax.ranking.blocked import Top

_FLOATS_AT_ONCE = 2**20


def top_k(
    score: Callable[[Array, Array, Array], Array],
    users: Float[Array, "users dim"],
    items: Callable[[Array], tuple[Array, Array]],
    listed: Int[Array, "users places"],
    lexical: Float[Array, "users places"] | None,
    k: int,
) -> Top:
    """`items` gives the vectors and the features of those listed. Of equals, the lower wins."""
    count, places = listed.shape
    step = min(count, max(16, _FLOATS_AT_ONCE // (places * users.shape[1])))

    def in_blocks(array: Array) -> Array:
        return jnp.pad(array, [(0, -count % step), (0, 0)]).reshape(-1, step, array.shape[1])

    def scored(block: tuple[Array, Array, Array | None]) -> Array:
        u, own, matches = block
        v, features = items(own.T.clip(0))
        return score(u, v, with_lexical(features, None if matches is None else matches.T)).T

    blocks = jax.tree.map(in_blocks, (users, listed, lexical))
    scores = jnp.where(
        listed < 0, -jnp.inf, jax.lax.map(scored, blocks).reshape(-1, places)[:count]
    )
    usable = scores < jnp.inf
    scores = jnp.where(usable, jnp.where(scores == 0, 0, scores), -jnp.inf)
    room = [(0, 0), (0, max(0, k - places))]
    padded = jnp.pad(-scores, room, constant_values=jnp.inf), jnp.pad(listed, room)
    lowered, found = (each[:, :k] for each in jax.lax.sort(padded, num_keys=2))
    return jnp.where(lowered < jnp.inf, found, -1), -lowered, usable.all(axis=1)
