"""Reference models that need no gradient: popularity, EASE and weighted least squares."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import NDArray
from scipy.sparse import csr_array

Scores = Callable[[NDArray[np.integer]], NDArray[np.floating]]
"""From some users to their scores for every item."""

FACTORS = 64
SWEEPS = 15
BLOCK_FLOATS = 2**22
_CONJUGATE_STEPS = 3
_PAIRS_AT_ONCE = 4096


def blocks(rows: int, width: int) -> Iterator[slice]:
    """Runs of rows, each with a bounded number of entries."""
    size = max(1, BLOCK_FLOATS // width)
    return (slice(first, min(first + size, rows)) for first in range(0, rows, size))


def popularity(train: csr_array) -> Scores:
    counts = train.sum(axis=0, dtype=np.float64)
    return lambda users: np.tile(counts, (len(users), 1))


def ease(train: csr_array, regularisation: float) -> Scores:
    """Steck's EASE: X B, with B = I − P / diag(P) and P = (XᵀX + λI)⁻¹.

    X P is also (XXᵀ + λI)⁻¹ X, so only the smaller of the two Gram matrices is inverted.
    """
    x = train.astype(np.float64)
    if x.shape[1] <= x.shape[0]:
        p = _inverse_gram(x.T.tocsr(), regularisation)
        return lambda users: x[users].toarray() - x[users] @ p / p.diagonal()
    q = _inverse_gram(x, regularisation)
    explained = sum(x[rows].multiply(q[rows] @ x).sum(axis=0) for rows in blocks(*x.shape))
    diagonal = (1 - explained) / regularisation
    return lambda users: x[users].toarray() - q[users] @ x / diagonal


def _inverse_gram(x: csr_array, ridge: float) -> NDArray[np.float64]:
    """(XXᵀ + ridge · I)⁻¹, computed in the memory of the result."""
    from scipy.linalg import lapack

    size, transposed = x.shape[0], x.T.tocsr()
    matrix = np.empty((size, size))
    for rows in blocks(size, size):
        matrix[rows] = (x[rows] @ transposed).toarray()
    matrix[np.diag_indices(size)] += ridge
    factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError(f"A ridge of {ridge} leaves the Gram matrix singular.")
    matrix = lapack.dpotri(factor, lower=True, overwrite_c=True)[0].T
    for rows in blocks(size, size):  # LAPACK fills one triangle, and the other is zero.
        matrix[rows] += np.tril(matrix[:, rows].T, rows.start - 1)
    return matrix


class _Pairs(NamedTuple):
    """Pairs in chunks of one size. An owner past the last row marks padding."""

    owners: Any
    others: Any


def wals(train: csr_array, regularisation: float, alpha: float, factors: int = FACTORS) -> Scores:
    """Hu, Koren and Volinsky's implicit ALS, from a fixed start.

    It lowers Σ c (x − u·v)² + λ (‖U‖² + ‖V‖²), where c is `alpha` for a pair and 1 elsewhere.
    """
    sides = _to_pairs(train), _to_pairs(train.T.tocsr())
    rng = np.random.default_rng(0)
    users = np.zeros((train.shape[0], factors), np.float32)
    items = 0.01 * rng.standard_normal((train.shape[1], factors), np.float32)
    # A row with no pair has the solution 0, which conjugate gradients would only approach.
    items[train.sum(axis=0) == 0] = 0
    for _ in range(SWEEPS):
        users = _solve(users, items, sides[0], float(regularisation), float(alpha))
        items = _solve(items, users, sides[1], float(regularisation), float(alpha))
    users, items = jax.device_get((users, items))
    return lambda chosen: users[chosen] @ items.T


def _to_pairs(matrix: csr_array) -> _Pairs:
    owners = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    padding = 0, -matrix.nnz % _PAIRS_AT_ONCE
    padded = (
        np.pad(owners, padding, constant_values=matrix.shape[0]),
        np.pad(matrix.indices, padding),
    )
    return _Pairs(*(jnp.asarray(each.reshape(-1, _PAIRS_AT_ONCE), jnp.int32) for each in padded))


@jax.jit
def _solve(rows: Array, fixed: Array, pairs: _Pairs, ridge: float, alpha: float) -> Array:
    """A few steps of conjugate gradients on every row's normal equations at once."""
    product = functools.partial(jnp.matmul, precision="highest")
    gram = product(fixed.T, fixed) + ridge * jnp.eye(fixed.shape[1])

    def excess(x: Array, target: float) -> Array:
        """The left side of the equations at x, less `target` times the sum of the row's pairs."""

        def add(total: Array, chunk: _Pairs) -> tuple[Array, None]:
            others = fixed[chunk.others]
            weights = (alpha - 1) * _inner(x[chunk.owners], others) - target
            return total.at[chunk.owners].add(weights * others, mode="drop"), None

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
