"""Steck's EASE: r B, with B = I − P / diag(P) and P = (XᵀX + λI)⁻¹.

P is also (I − Xᵀ Q X) / λ, with Q = (XXᵀ + λI)⁻¹, so only the smaller Gram matrix is inverted.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from smgjax.datasets.holdout import Holdout
from smgjax.deadlines import Tick
from smgjax.signals.contract import Arrays, Scores, Signal, blocks, needs_history, packed, unpacked

_PIVOTS_AT_ONCE = 256


def fit(holdout: Holdout, tick: Tick, regularisation: float) -> Arrays:
    x = holdout.train.astype(np.float64)
    if x.shape[1] <= x.shape[0]:
        weights = _inverse_gram(x.T.tocsr(), regularisation, tick)
        weights /= -weights.diagonal()
        np.fill_diagonal(weights, 0)
        return {"weights": np.ascontiguousarray(weights, np.float32)}
    q = _inverse_gram(x, regularisation, tick)
    explained = sum(x[rows].multiply(q[rows] @ x).sum(axis=0) for rows in blocks(*x.shape))
    return {"q": q, "unexplained": 1 - np.asarray(explained), **packed("x", x)}


def score(arrays: Arrays, histories: csr_array) -> Scores:
    if "weights" in arrays:
        return histories @ arrays["weights"]
    x, own = unpacked("x", arrays), histories.toarray()
    return own - (own - (histories @ x.T).toarray() @ arrays["q"] @ x) / arrays["unexplained"]


def _inverse_gram(x: csr_array, ridge: float, tick: Tick) -> NDArray[np.float64]:
    """(XXᵀ + ridge · I)⁻¹, in the memory of the result.

    The sweep operator takes as many operations as LAPACK's inverse, and can stop between blocks.
    """
    from scipy.linalg import blas

    size, transposed = x.shape[0], x.T.tocsr()
    matrix = np.empty((size, size), order="F")
    for rows in blocks(size, size):
        matrix[:, rows] = (x[rows] @ transposed).toarray().T
        tick(0)
    matrix[np.diag_indices(size)] += ridge
    for first in range(0, size, _PIVOTS_AT_ONCE):  # Only the lower triangle is kept up to date.
        pivots = slice(first, first + _PIVOTS_AT_ONCE)
        columns = np.vstack([matrix[pivots, :first].T, matrix[first:, pivots]])
        root = np.linalg.inv(np.linalg.cholesky(columns[pivots]))
        columns[pivots] = 0
        half = columns @ root.T
        matrix = blas.dsyrk(-1.0, half.T, 1.0, matrix, trans=1, lower=1, overwrite_c=1)
        columns = half @ root
        columns[pivots] = -root.T @ root
        matrix[:, pivots], matrix[pivots] = columns, columns.T
        tick(min(1, pivots.stop / size))
    for rows in blocks(size, size):
        matrix[rows] = np.tril(matrix[rows], rows.start) + np.triu(
            matrix[:, rows].T, rows.start + 1
        )
    return np.negative(matrix, out=matrix)


EASE = Signal(
    fit,
    score,
    settings={"regularisation": 128.0},
    unsuited=needs_history,
    bytes=lambda users, items, pairs: 12 * min(users, items) ** 2 + 36 * pairs,
    work=lambda users, items, pairs: min(users, items) ** 3 / 2,
)
