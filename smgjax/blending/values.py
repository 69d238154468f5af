"""A formula's values on shortlists, given those of its signals."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from smgjax.blending.shortlists import Shortlist
from smgjax.metrics import operators as op
from smgjax.metrics.tree import Operator, Tree
from smgjax.ranking.full import Ranking


def values(
    tree: Tree,
    leaf: Callable[[Tree], Any],
    listed: Any,
    kept: Callable[[Tree, Callable[[], Array]], Array] = lambda tree, compute: compute(),
) -> Array:
    """Each operator is compiled by itself, so that a new formula compiles nothing.

    Args:
        leaf: Gives a signal's scores, and for `history` a column of the users' numbers of items.
        kept: May have a standardised signal at hand.
    """

    def value(node: Tree) -> Any:
        if node.operator is op.HISTORY:
            return _applied(op.SYMLOG)(listed, leaf(node))
        if not node.children:
            return leaf(node) if node.constant is None else np.float32(node.constant)
        if node.operator is op.Z and not node.children[0].children:
            return kept(node, lambda: _applied(op.Z)(listed, value(node.children[0])))
        numbers = [] if node.constant is None else [np.float32(node.constant)]
        return _applied(node.operator)(listed, *map(value, node.children), *numbers)

    return value(tree)


@functools.cache
def _applied(operator: Operator) -> Callable[..., Array]:
    def apply(listed: Array, *arguments: Array) -> Array:
        whole = [jnp.broadcast_to(each, listed.shape) for each in arguments]
        assert operator.apply is not None
        return operator.apply(*whole, *[listed > 0] * (operator in op.OVER_THE_SHORTLIST))

    return jax.jit(apply)


def top(scores: Any, shortlist: Shortlist, k: int) -> Ranking:
    """Items past the shortlist follow in their order, with the least score of those on it."""
    scores = np.broadcast_to(scores, shortlist.items.shape)
    sound = shortlist.listed & np.isfinite(scores)
    order = np.argsort(np.where(sound, -scores, np.inf), axis=1, kind="stable")[:, :k]
    least = np.min(scores, axis=1, where=sound, initial=np.inf, keepdims=True)
    scores = np.where(sound, scores, np.where(np.isfinite(least), least, 0))
    items, scores = (np.take_along_axis(each, order, 1) for each in (shortlist.items, scores))
    return Ranking(items, scores.astype(np.float32), bool((sound == shortlist.listed).all()))
