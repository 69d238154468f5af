"""A tree as a plain JAX function, and the parameters that a formula can learn."""

import dataclasses
import itertools
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import NDArray

from smgjax.errors import SmgjaxError
from smgjax.metrics import operators as op
from smgjax.metrics.tree import MAX_NODES, Tree

MAX_LEARNED = (MAX_NODES + 1) // 2
"""The most leaves that a formula can have."""


class FormulaParams(NamedTuple):
    """What a formula learns. The shapes are the same for every formula.

    Attributes:
        offsets: How far each `learned` constant, in prefix order, has moved from its start.
        weights: The value of the `weights` leaf.
    """

    offsets: Array
    weights: Array


def initial_params(dimensions: int, tree: Tree | None = None) -> FormulaParams:
    weights = jnp.ones(dimensions) if tree is None else initial_weights(tree, dimensions)
    return FormulaParams(jnp.zeros(MAX_LEARNED), jnp.asarray(weights, float))


def initial_weights(tree: Tree, dimensions: int) -> NDArray[np.float32]:
    """Those that are written in the formula, or else ones."""
    written = tree.written_weights or (1.0,) * dimensions
    if len(written) != dimensions:
        raise SmgjaxError(
            f"The formula has {len(written):,} weights, and the vectors have {dimensions:,} "
            "dimensions. Write `weights` with no numbers to have them trained."
        )
    return np.array(written, np.float32)


def trace(tree: Tree) -> Callable[..., Array]:
    """The formula as `score(u, v, params=None, features=None)`, for `jit`, `grad` and `vmap`.

    `u` and `v` broadcast against each other, with dimensions on the last axis. A part of a
    formula may be given too, whose value may then be a vector.
    """

    def score(
        u: Float[Array, "*#pairs dim"],
        v: Float[Array, "*#pairs dim"],
        params: FormulaParams | None = None,
        features: Float[Array, "*#pairs features"] | None = None,
    ) -> Float[Array, "..."]:
        u, v = jnp.broadcast_arrays(u, v)
        offsets, weights = initial_params(u.shape[-1], tree) if params is None else params
        leaves = {
            op.U: u,
            op.V: v,
            op.ONES: jnp.ones_like(u),
            op.WEIGHTS: jnp.broadcast_to(weights, u.shape),
        }
        if features is not None:
            for column, leaf in enumerate(op.FEATURES[: features.shape[-1]]):
                leaves[leaf] = jnp.broadcast_to(features[..., column], u.shape[:-1])
        slots = itertools.count()

        def value(node: Tree) -> Array:
            arguments = [value(child) for child in node.children]
            if node.constant is not None:
                offset = offsets[next(slots)] if node.operator is op.LEARNED else 0.0
                arguments.append(jnp.full(u.shape[:-1], node.constant + offset, u.dtype))
            if node.operator.apply is not None:
                return node.operator.apply(*arguments)
            if not arguments and node.operator not in leaves:
                raise SmgjaxError(f"The formula reads {node.operator.name}, so it needs features.")
            return arguments[0] if arguments else leaves[node.operator]

        return value(tree)

    return score


def with_learned_values(tree: Tree, params: FormulaParams) -> Tree:
    """The tree with each `learned` constant at its trained value, to four digits."""
    learned = [(path, node) for path, node in tree.walk() if node.operator is op.LEARNED]
    for (path, node), offset in zip(learned, params.offsets.tolist(), strict=False):
        value = float(f"{node.constant + offset:.4g}")
        tree = tree.graft(path, dataclasses.replace(node, constant=value))
    return tree
