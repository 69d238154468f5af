"""The kernels as JAX functions. They need `build.unavailable()` to be None."""

import enum
from collections.abc import Sequence
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from smgjax.kernels import build
from smgjax.kernels.program import Program
from smgjax.metrics.tracing import FormulaParams


class _Kernel(enum.IntEnum):
    """In the order of `kKernels` in `csrc/bindings.cc`."""

    GATHER = 0
    DESCEND = 1
    SCORE = 2
    SCORE_GRADIENT = 3
    RANK = 4
    DRAW = 5


class Adjacency(NamedTuple):
    """A symmetric bipartite graph in CSR form, with the users' rows first.

    Attributes:
        scale: Each row's degree to the power −½, and 1 where it has no edge.
    """

    starts: Any
    neighbours: Any
    scale: Any


def gather(
    table: Float[Array, "rows dim"],
    graph: Adjacency,
    user_rows: Int[Array, " batch"],
    item_rows: Int[Array, "*items"],
    *,
    users: int,
    layers: int,
) -> Sequence[Array]:
    """Those rows of the table after propagation."""
    results = [_floats(*rows.shape, table.shape[1]) for rows in (user_rows, item_rows)]
    arguments = (*_graph(graph, table, users, layers), user_rows, item_rows, table)
    return _call(_Kernel.GATHER, results, arguments)


def descend(
    state: tuple[Array, Array, Array],
    graph: Adjacency,
    rows: tuple[Array, Array],
    gradients: tuple[Array, Array],
    update: tuple[Array, Array, Array],
    visited: tuple[Array, Array],
    *,
    users: int,
    layers: int,
) -> Sequence[Array]:
    """Adam's step on a table and its two moments, given the gradient of what `gather` returned.

    `update` is the rate, the L2 gradient's multiple of a row for each time that it is in `visited`,
    and the steps so far.
    """
    table = state[0]
    chex.assert_equal_shape(state)
    for indices, gradient in zip(rows, gradients, strict=True):
        chex.assert_shape(gradient, (*indices.shape, table.shape[1]))
    arguments = (*_graph(graph, table, users, layers), *rows, *state, *gradients, *update, *visited)
    return _call(_Kernel.DESCEND, [_floats(*table.shape)] * 3, arguments, {6: 0, 7: 1, 8: 2})


def score(
    program: Program,
    params: FormulaParams,
    u: Float[Array, "batch dim"],
    v: Float[Array, "choices batch dim"],
    features: Float[Array, "choices batch features"],
) -> Float[Array, "choices batch"]:
    """The formula's score for each user with each of that user's items."""
    chex.assert_shape(v, (None, u.shape[0], *params.weights.shape))
    chex.assert_equal_shape_suffix((u, v), 2)
    chex.assert_equal_shape_prefix((v, features), 2)
    return _score(program, params, u, v, features, (np.zeros(0, np.int32),) * 2)


def score_in_tables(
    program: Program,
    params: FormulaParams,
    users: Float[Array, "users dim"],
    items: Float[Array, "items dim"],
    features: Float[Array, "items features"],
    rows: tuple[Int[Array, " batch"], Int[Array, "choices batch"]],
) -> Float[Array, "choices batch"]:
    """`score` of those rows, which are never copied out. Nor are their gradients."""
    chex.assert_equal_shape_suffix((users, items, params.weights), 1)
    chex.assert_equal_shape_prefix((items, features), 1)
    chex.assert_shape(rows[1], (None, max(1, *rows[0].shape)))
    return _score(program, params, users, items, features, rows)


@jax.custom_vjp
def _score(
    program: Program, params: FormulaParams, u: Array, v: Array, features: Array, rows: Any
) -> Array:
    shape = rows[1].shape if rows[1].size else v.shape[:2]
    return _call(_Kernel.SCORE, [_floats(*shape)], (*program, *params, u, v, features, *rows))[0]


def _score_backward(saved: tuple[Any, ...], slopes: Array) -> tuple[Any, ...]:
    program, params, u, v, features, rows = saved
    results = [_floats(*each.shape) for each in (*params, u, v)]
    arguments = (*program, *params, u, v, features, *rows, slopes)
    offsets, weights, u, v = _call(_Kernel.SCORE_GRADIENT, results, arguments)
    return None, FormulaParams(offsets, weights), u, v, None, None


_score.defvjp(lambda *arguments: (_score(*arguments), arguments), _score_backward)


def nth_missing(
    gaps: Int[Array, " pairs"],
    first: Int[Array, " batch"],
    degree: Int[Array, " batch"],
    ranks: Int[Array, "choices batch"],
) -> Int[Array, "choices batch"]:
    """Each rank plus the number of gaps up to it, among the `degree` that start at `first`."""
    chex.assert_equal_shape_suffix((first, degree, ranks), 1)
    results = [jax.ShapeDtypeStruct(ranks.shape, jnp.int32)]
    return _call(_Kernel.DRAW, results, (gaps, first, degree, ranks))[0]


def top_k(
    program: Program,
    params: FormulaParams,
    users: Float[Array, "users dim"],
    items: tuple[Float[Array, "items dim"], Float[Array, "items features"]],
    seen: tuple[Int[Array, "users 2"], Int[Array, " pairs"]],
    count: Int[Array, ""],
    k: int,
    lexical: Float[Array, "users items"] | None = None,
) -> tuple[Int[Array, "users k"], Float[Array, "users k"], Bool[Array, " users"]]:
    """The best unseen items of the first `count` users, their scores, and whether all is finite."""
    size = len(users)
    chex.assert_equal_shape_suffix((users, items[0], params.weights), 1)
    chex.assert_equal_shape_prefix(items, 1)
    chex.assert_shape(seen[0], (size, 2))
    if lexical is not None:
        chex.assert_shape(lexical, (size, len(items[0])))
    matches, shape = np.zeros(0) if lexical is None else lexical, jax.ShapeDtypeStruct
    results = [shape((size, k), jnp.int32), _floats(size, k), shape((size,), jnp.bool_)]
    best, scores, finite = _call(
        _Kernel.RANK, results, (*program, *params, users, *items, *seen, count, matches)
    )
    return best, scores, finite


def _graph(graph: Adjacency, table: Array, users: int, layers: int) -> tuple[Any, ...]:
    chex.assert_shape(graph.scale, table.shape[:1])
    return (*graph, np.array([users, layers], np.int32))


def _floats(*shape: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, jnp.float32)


def _call(
    kernel: _Kernel,
    results: Sequence[jax.ShapeDtypeStruct],
    arguments: Sequence[Any],
    aliases: dict[int, int] | None = None,
) -> Sequence[Array]:
    typed = [
        jnp.asarray(each, jnp.float32 if jnp.result_type(each).kind in "fV" else jnp.int32)
        for each in arguments
    ]
    call = jax.ffi.ffi_call(
        build.target(), results, vmap_method="sequential", input_output_aliases=aliases
    )
    return call(*typed, kernel=np.int64(kernel))
