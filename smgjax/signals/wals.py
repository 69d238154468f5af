"""Hu, Koren and Volinsky's implicit ALS, from a fixed start.

It lowers Σ c (x − u·v)² + λ (‖U‖² + ‖V‖²), where c is `alpha` for a pair and 1 elsewhere.
"""

import functools
import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from scipy.sparse import csr_array

from smgjax.datasets.holdout import Holdout
from smgjax.deadlines import Tick
from smgjax.signals.contract import Arrays, Scores, Signal, needs_history

FACTORS = 64
SWEEPS = 15
_CONJUGATE_STEPS = 3
_PAIRS_AT_ONCE = 4096

_Pairs = tuple[Any, Any]
"""Each pair's owner and other side, in chunks. An owner past the last row marks padding."""


def fit(
    holdout: Holdout, tick: Tick, regularisation: float, alpha: float, factors: int = FACTORS
) -> Arrays:
    train, ridge, alpha = holdout.train, float(regularisation), float(alpha)
    sides = _to_pairs(train), _to_pairs(train.T.tocsr())
    rng = np.random.default_rng(0)
    users = np.zeros((train.shape[0], factors), np.float32)
    items = 0.01 * rng.standard_normal((train.shape[1], factors), np.float32)
    # A row with no pair has the solution 0, which conjugate gradients would only approach.
    items[train.sum(axis=0) == 0] = 0
    for sweep in range(SWEEPS):
        users = _solve(users, items, sides[0], ridge, alpha).block_until_ready()
        tick(sweep / SWEEPS)
        items = _solve(items, users, sides[1], ridge, alpha).block_until_ready()
        tick((sweep + 0.5) / SWEEPS)
    items = np.asarray(items)
    gram = items.T.astype(np.float64) @ items + ridge * np.eye(factors)
    return {"items": items, "gram": gram, "alpha": np.array(alpha)}


def score(arrays: Arrays, histories: csr_array) -> Scores:
    """Each history's factors are solved for exactly."""
    items, alpha = arrays["items"], float(arrays["alpha"])
    users = np.empty((histories.shape[0], items.shape[1]), np.float32)
    for user, (start, end) in enumerate(itertools.pairwise(histories.indptr)):
        own = items[histories.indices[start:end]]
        gram = arrays["gram"] + (alpha - 1) * (own.T @ own)
        users[user] = np.linalg.solve(gram, alpha * own.sum(axis=0))
    return users @ items.T


WALS = Signal(
    fit,
    score,
    settings={"regularisation": 64.0, "alpha": 16.0},
    unsuited=needs_history,
    bytes=lambda users, items, pairs: 32 * FACTORS * (users + items) + 48 * pairs,
    work=lambda users, items, pairs: 5e5 * (users + items + pairs),
)


def _to_pairs(matrix: csr_array) -> _Pairs:
    owners = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    padding = 0, -matrix.nnz % _PAIRS_AT_ONCE
    padded = (
        np.pad(owners, padding, constant_values=matrix.shape[0]),
        np.pad(matrix.indices, padding),
    )
    rows, columns = (jnp.asarray(each.reshape(-1, _PAIRS_AT_ONCE), jnp.int32) for each in padded)
    return rows, columns


@jax.jit
def _solve(rows: Array, fixed: Array, pairs: _Pairs, ridge: float, alpha: float) -> Array:
    """A few steps of conjugate gradients on every row's normal equations at once."""
    product = functools.partial(jnp.matmul, precision="highest")
    gram = product(fixed.T, fixed) + ridge * jnp.eye(fixed.shape[1])

    def excess(x: Array, target: float) -> Array:
        """The left side of the equations at x, less `target` times the sum of the row's pairs."""

        def add(total: Array, chunk: _Pairs) -> tuple[Array, None]:
            owners, others = chunk[0], fixed[chunk[1]]
            weights = (alpha - 1) * _inner(x[owners], others) - target
            return total.at[owners].add(weights * others, mode="drop"), None

        return jax.lax.scan(add, product(x, gram), pairs)[0]

    def step(_: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        x, residual, direction = state
        image, size = excess(direction, 0), _inner(residual, residual)
        length = _ratio(size, _inner(direction, image))
        residual -= length * image
        turn = _ratio(_inner(residual, residual), size)
        return x + length * direction, residual, residual + turn * direction

    residual = -excess(rows, alpha)
    return jax.lax.fori_loop(0, _CONJUGATE_STEPS, step, (rows, residual, residual))[0]


def _inner(a: Array, b: Array) -> Array:
    return jnp.sum(a * b, axis=-1, keepdims=True)


def _ratio(a: Array, b: Array) -> Array:
    return jnp.where(b > 1e-30, a / b, 0)
