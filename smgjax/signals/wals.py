"""Hu, Koren and Volinsky's implicit ALS, from a fixed start.

It lowers Σ c (x − u·v)² + Σ λ ‖row‖², where c is `alpha` for a pair and 1 elsewhere. A row's λ is
`l2` times its mean c to the power `nu`, as in Rendle et al.'s iALS.

Both tables are turned to the fixed one's principal axes before each solve. Its Gram matrix is then
diagonal, so a step of conjugate gradients costs only the row's pairs.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from scipy.sparse import csr_array

from smgjax.kernels import sparse
from smgjax.signals import linear
from smgjax.signals.contract import (
    Arrays,
    Cost,
    Observed,
    Scores,
    Setting,
    Signal,
    decades,
    needs_history,
)
from smgjax.signals.linear import matmul

_STEPS_IN_A_SWEEP, _STEPS_TO_THE_END = 2, 40
_PAIRS_AT_ONCE = 4096


def fit(data: Observed, factors: int, l2: float, alpha: float, nu: float, sweeps: int) -> Arrays:
    known = data.train.sum(axis=0) > 0
    by_user = sparse.compact(data.train[np.diff(data.train.indptr) > 0][:, known])
    sides, terms = (by_user, linear.transposed(by_user)), np.array([l2, alpha, nu])
    rows: Any = np.zeros((by_user.shape[0], factors), np.float32)
    fixed: Any = 0.1 / factors**0.5 * linear.random_rows(by_user, factors)
    for half in range(2 * sweeps):
        rows, fixed, spectrum = _to_principal_axes(rows, fixed)
        pairs = sides[half % 2]
        ridges = _ridges(pairs, pairs.shape[1], *terms)
        rows, fixed = fixed, _solved(rows, fixed, pairs, spectrum, ridges, alpha, _STEPS_IN_A_SWEEP)
        data.tick((half + 1) / (2 * sweeps))
    _, fixed, spectrum = _to_principal_axes(rows, fixed)
    items = np.zeros((len(known), factors), np.float32)
    items[known] = fixed
    return {"items": items, "spectrum": np.asarray(spectrum), "terms": np.r_[known.sum(), terms]}


def embed(arrays: Arrays, histories: csr_array) -> Scores:
    """Each history's vector is solved for. A row's weight scales its confidence."""
    items, (count, l2, alpha, nu) = arrays["items"], arrays["terms"]
    start = np.zeros((histories.shape[0], items.shape[1]), np.float32)
    known = linear.scaled(histories, columns=items[:, -1] != 0)
    ridges = _ridges(known, count, l2, alpha, nu)
    return _solved(start, items, histories, arrays["spectrum"], ridges, alpha, _STEPS_TO_THE_END)


def _ridges(pairs: csr_array, others: float, l2: float, alpha: float, nu: float) -> Scores:
    return (l2 * (1 + (alpha - 1) * pairs.sum(axis=1) / others) ** nu).astype(np.float32)


@jax.jit
def _to_principal_axes(rows: Array, fixed: Array) -> tuple[Array, Array, Array]:
    spectrum, axes = jnp.linalg.eigh(matmul(fixed.T, fixed))
    return matmul(rows, axes), matmul(fixed, axes), spectrum.clip(0)


def _solved(
    rows: Any, fixed: Any, pairs: csr_array, spectrum: Any, ridges: Scores, alpha: float, steps: int
) -> Scores:
    """Conjugate gradients on every row's normal equations, from `rows` on."""
    if not sparse.is_native():
        diagonal = spectrum + ridges[:, None]
        return np.asarray(_solve(rows, fixed, _in_chunks(pairs), diagonal, float(alpha), steps))
    rows, fixed, spectrum = np.array(rows), np.asarray(fixed), np.asarray(spectrum)

    def solve(own: slice) -> None:
        system = fixed, fixed.shape[1], spectrum, ridges[own], float(alpha)
        sparse.call("solve_rows", (pairs, own), *system, steps, rows[own])

    list(sparse.on_cores(solve, sparse.shares(pairs)))
    return rows


def _in_chunks(matrix: csr_array) -> list[Any]:
    """Each pair's owner, other side and weight, padded with weights of 0 to one of a few sizes."""
    owners = np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))
    unit = max(_PAIRS_AT_ONCE, 1 << max(0, matrix.nnz.bit_length() - 2))
    padded = (
        np.pad(x, (0, unit - matrix.nnz % unit)) for x in (owners, matrix.indices, matrix.data)
    )
    return [each.reshape(-1, _PAIRS_AT_ONCE) for each in padded]


@jax.jit
def _solve(
    rows: Array, fixed: Array, chunks: Any, diagonal: Array, alpha: float, steps: int
) -> Array:
    inner = functools.partial(jnp.sum, axis=-1, keepdims=True)

    def excess(x: Array, target: float) -> Array:
        """The left side of the equations at x, less `target` times the sum of the row's pairs."""

        def add(total: Array, chunk: Any) -> tuple[Array, None]:
            owners, others, weights = chunk[0], fixed[chunk[1]], chunk[2][:, None]
            weights *= (alpha - 1) * inner(x[owners] * others) - target
            return total.at[owners].add(weights * others), None

        return jax.lax.scan(add, x * diagonal, chunks)[0]

    def step(_: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        x, residual, direction = state
        image, size = excess(direction, 0), inner(residual**2 / diagonal)
        length = jnp.where(size > enough, size / inner(direction * image), 0)
        residual -= length * image
        turn = jnp.where(size > enough, inner(residual**2 / diagonal) / size, 0)
        return x + length * direction, residual, residual / diagonal + turn * direction

    residual = -excess(rows, alpha)
    enough = (1e-11 * inner(residual**2 / diagonal)).clip(1e-30)
    return jax.lax.fori_loop(0, steps, step, (rows, residual, residual / diagonal))[0]


WALS = Signal(
    "wals",
    fit,
    embed=embed,
    settings={
        "alpha": Setting(10.0, decades(0, 4, (1, 1.5, 2, 3, 5, 7))),
        "l2": Setting(50.0, decades(-2, 5, (1, 1.5, 2, 3, 5, 7))),
        "factors": Setting(64, [2**power for power in range(11)]),
        "nu": Setting(1.0, (0.0, 0.5, 1.0)),
        "sweeps": Setting(8, [2**power for power in range(9)]),
    },
    unsuited=needs_history,
    cost=lambda size, factors, sweeps, **_: Cost(
        fit=sweeps * factors * (60 * size.pairs + 4 * factors * (size.users + size.items)),
        score=factors * size.items,
        bytes=24 * factors * (size.users + size.items) + 48 * size.pairs,
    ),
)
