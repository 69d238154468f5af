"""Filters of the item graph P = D^−½ Rᵀ Du⁻¹ R D^−½, which is never built.

`graph` is r D^−β Pᵏ D^β, and `spectral` is r D^−β V Vᵀ D^β, with P's top eigenvectors V.
"""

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
    Size,
    needs_history,
)
from smgjax.signals.linear import POWERS, degree_power, matmul, scaled, transposed

ROUNDS = 6
"""Of subspace iteration."""

_USERS_AT_ONCE = 64


def _normalised(train: csr_array) -> csr_array:
    """The matrix whose Gram matrix is P."""
    return scaled(train, degree_power(train, 1, -0.5), degree_power(train, 0, -0.5))


def fit_graph(data: Observed, steps: int, beta: float) -> Arrays:
    to_users = _normalised(data.train)
    return {
        "to_users": to_users,
        "to_items": transposed(to_users),
        "before": degree_power(data.train, 0, -beta),
        "after": degree_power(data.train, 0, beta),
        "steps": np.array(steps),
    }


def score_graph(arrays: Arrays, histories: csr_array) -> Scores:
    """With a column for each user, so that one pass over the edges serves many."""
    scores = np.empty(histories.shape, np.float32)
    for rows in sparse.runs(len(scores), _USERS_AT_ONCE):
        mass = scaled(histories[rows], columns=arrays["before"]).T.toarray(order="C")
        for _ in range(int(arrays["steps"])):
            mass = sparse.product(arrays["to_items"], sparse.product(arrays["to_users"], mass))
        for items in sparse.runs(len(mass), 2**12):  # A transposition within the cache.
            np.multiply(mass[items].T, arrays["after"][items], out=scores[rows, items])
    return scores


def fit_spectral(data: Observed, rank: int, beta: float) -> Arrays:
    to_users = _normalised(data.train)
    to_items, known = transposed(to_users), Size.of(data.train).items
    basis = linear.random_rows(data.train, min(known, rank + max(16, rank // 8)))
    for done in range(ROUNDS):
        basis = np.asarray(_orthonormal(sparse.product(to_items, sparse.product(to_users, basis))))
        data.tick(done / ROUNDS)
    vectors = np.asarray(_eigenvectors(basis, sparse.product(to_users, basis)))[:, :rank]
    before, after = (degree_power(data.train, 0, power)[:, None] for power in (-beta, beta))
    return {**linear.chain(vectors * before), "items": vectors * after}


@jax.jit
def _orthonormal(columns: Array) -> Array:
    """By their Gram matrix, which is far cheaper than QR. A dependent column becomes 0."""
    values, axes = jnp.linalg.eigh(matmul(columns.T, columns))
    return matmul(columns, axes * jnp.where(values > 1e-6 * values[-1], values**-0.5, 0))


@jax.jit
def _eigenvectors(basis: Array, images: Array) -> Array:
    return matmul(basis, jnp.linalg.eigh(matmul(images.T, images))[1][:, ::-1])


GRAPH = Signal(
    "graph",
    fit_graph,
    score_graph,
    settings={"steps": Setting(1, range(1, 9)), "beta": Setting(0.2, POWERS)},
    starts=lambda data: [{"steps": 1}, {"steps": 2}],
    unsuited=needs_history,
    cost=lambda size, steps, beta: Cost(
        500 * size.pairs, steps * 8 * size.pairs + 50 * size.items, 40 * size.pairs
    ),
)

SPECTRAL = Signal(
    "spectral",
    fit_spectral,
    embed=linear.through_chain,
    settings={
        "rank": Setting(64, [2**power for power in range(12)]),
        "beta": Setting(0.2, POWERS),
    },
    starts=lambda data: [{"rank": 32}, {"rank": 256}, {"rank": 128, "beta": 0.5}],
    unsuited=needs_history,
    cost=lambda size, rank, beta: Cost(
        fit=ROUNDS * rank * (20 * size.pairs + 3 * size.items * min(rank, size.items)),
        score=rank * size.items,
        bytes=16 * rank * (size.users + size.items) + 40 * size.pairs,
    ),
)
