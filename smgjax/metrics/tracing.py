"""A tree as a plain JAX function, and the parameters that a formula can learn."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import NDArray

from smgjax.errors import SmgjaxError
from smgjax.metrics import operators as op
from smgjax.metrics.numerics import broadcast_to
from smgjax.metrics.tree import MAX_NODES, Kind, Tree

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
        params = initial_params(u.shape[-1], tree) if params is None else params
        return evaluate(tree, constants_of(tree), params, u, v, features)

    return score


def constants_of(tree: Tree) -> list[float]:
    """Every node's number, in prefix order."""
    return [node.constant for _, node in tree.walk() if node.constant is not None]


def shape_of(tree: Tree) -> Tree:
    """What a formula has in common with all that differ from it only in their numbers."""
    constant = None if tree.constant is None else 1.0
    return Tree(tree.operator, tuple(map(shape_of, tree.children)), constant)


def evaluate(
    tree: Tree,
    constants: Iterable[Any],
    params: FormulaParams,
    u: Array,
    v: Array,
    features: Array | None,
) -> Array:
    """The tree's value with those constants in place of its own. They may be traced."""
    ones, weights = jnp.ones(u.shape[-1], u.dtype), jnp.asarray(params.weights)
    leaves = {op.U: u, op.V: v, op.ONES: ones, op.WEIGHTS: weights}
    if features is not None:
        leaves |= dict(zip(op.FEATURES, jnp.moveaxis(features, -1, 0), strict=False))
    numbers, offsets = iter(constants), (params.offsets[slot] for slot in itertools.count())

    def value(node: Tree) -> Array:
        operator, number = node.operator, []
        if operator.constant:
            offset = next(offsets) if operator is op.LEARNED else 0.0
            number = [jnp.asarray(next(numbers) + offset, u.dtype)]
        if operator.apply is not None:
            kinds = (*operator.inputs, *[Kind.SCALAR] * operator.constant)
            return operator.apply(*_aligned([*map(value, node.children), *number], kinds))
        if not number and operator not in leaves:
            raise SmgjaxError(f"The formula reads {operator.name}, so it needs features.")
        return number[0] if number else leaves[operator]

    return _aligned([value(tree), u, v], (tree.kind, Kind.VECTOR, Kind.VECTOR))[0]


def _aligned(values: Sequence[Array], kinds: Sequence[Kind]) -> list[Array]:
    """With the same leading axes. So a part that reads the user alone is computed once a user."""
    splits = [x.ndim - (kind is Kind.VECTOR) for x, kind in zip(values, kinds, strict=True)]
    shapes = [(x.shape[:split], x.shape[split:]) for x, split in zip(values, splits, strict=True)]
    pairs = jnp.broadcast_shapes(*(leading for leading, _ in shapes))
    return [broadcast_to(x, pairs + rest) for x, (_, rest) in zip(values, shapes, strict=True)]


def with_learned_values(tree: Tree, params: FormulaParams) -> Tree:
    """The tree with each `learned` constant at its trained value, to four digits."""
    learned = [(path, node) for path, node in tree.walk() if node.operator is op.LEARNED]
    for (path, node), offset in zip(learned, params.offsets.tolist(), strict=False):
        value = float(f"{node.constant + offset:.4g}")
        tree = tree.graft(path, dataclasses.replace(node, constant=value))
    return tree
