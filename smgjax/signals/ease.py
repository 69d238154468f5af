"""Steck's EASE, weighted: r B, with B = I − P / diag(P).

P is the inverse of G + λI + p · diag(G), where G = XᵀX and X = Du^(−b/2) R, scaled so that G keeps
its trace. Only the smaller of the two Gram matrices is inverted. Where both are large, each item is
regressed on its neighbours alone, which gives a sparse B.
"""

import dataclasses
import itertools
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from smgjax.datasets.holdout import Holdout
from smgjax.deadlines import Tick
from smgjax.errors import SmgjaxError
from smgjax.kernels import sparse
from smgjax.signals import linear
from smgjax.signals.contract import (
    Arrays,
    Cost,
    Observed,
    Scores,
    Setting,
    Settings,
    Signal,
    Size,
    decades,
    nearest,
    needs_history,
)
from smgjax.signals.linear import POWERS, blocks, degree_power, scaled, transposed
from smgjax.signals.neighbours import similar_items

MOST_EXACT = 2**14
"""With more users and more items than this, the default is the sparse form."""

RIDGES = decades(-3, 7)

_MOST_SEARCHED_EXACTLY = 6000
_USUAL_TOP = 200
_PIVOTS_AT_ONCE = 256
_TARGETS, _FEATURES = 256, 1024
"""The most items that share one regression, and that it regresses on."""
_SINGLE_PRECISION = 1e4
"""The largest condition number at which single precision is enough."""


def fit(data: Observed, l2: float, b: float, p: float, top: int | None) -> Arrays:
    """`top` is how many weights each item keeps, and 0 for the exact form."""
    if l2 <= 0:
        raise SmgjaxError("EASE needs an l2 above 0: without one its matrix may have no inverse.")
    train, weights = data.train, degree_power(data.train, 1, -b)
    x = scaled(train, rows=np.sqrt(weights * train.nnz / (weights @ train.sum(axis=1))))
    ridges = l2 + p * np.bincount(x.indices, x.data**2, x.shape[1])
    if top := _top(size := Size.of(train), top):
        return linear.chain(_local_weights(data, x, ridges, top))
    if size.items <= 2 * size.users and size.items <= max(size.users, MOST_EXACT):
        return linear.chain(_exact_weights(transposed(x), ridges, data.tick))
    return _by_users(x, ridges, data.tick)


def score(arrays: Arrays, histories: csr_array) -> Scores:
    if "inverse" not in arrays:
        return linear.through_chain(arrays, histories)
    overlaps = sparse.product(scaled(histories, columns=arrays["before"]), arrays["to_items"])
    users = np.asarray(linear.matmul(arrays["inverse"], overlaps.T))
    scores = sparse.product(arrays["to_items"], users).T * arrays["after"]
    rows, items = histories.nonzero()
    scores[rows, items] -= histories.data * arrays["own"][items]
    return scores


def _exact_weights(
    items: csr_array, ridges: NDArray[np.float64], tick: Tick
) -> NDArray[np.float32]:
    known = np.flatnonzero(np.diff(items.indptr))
    found = _inverse_gram(items[known], ridges[known], tick).T
    found /= -found.diagonal()
    np.fill_diagonal(found, 0)
    if len(known) == items.shape[0]:
        return found.astype(np.float32, copy=False)
    weights = np.zeros((items.shape[0],) * 2, np.float32)
    weights[np.ix_(known, known)] = found
    return weights


def _by_users(x: csr_array, ridges: NDArray[np.float64], tick: Tick) -> Arrays:
    """With S = diag(ridges)^−½ and Y = X S, P is S (I − Yᵀ (YYᵀ + I)⁻¹ Y) S."""
    y = scaled(x[np.diff(x.indptr) > 0], columns=ridges**-0.5)
    inverse, to_items = _inverse_gram(y, np.ones(y.shape[0]), tick).T, transposed(y)
    explained = np.concatenate(
        [
            to_items[rows].multiply(to_items[rows] @ inverse).sum(axis=1)
            for rows in blocks(*to_items.shape)
        ]
    )
    arrays = {
        "inverse": inverse,
        "before": ridges**-0.5,
        "after": ridges**0.5 / (1 - explained),
        "own": explained / (1 - explained),
    }
    return {"to_items": to_items} | {name: np.float32(each) for name, each in arrays.items()}


def _local_weights(
    data: Observed, x: csr_array, ridges: NDArray[np.float64], top: int
) -> csr_array:
    from scipy.linalg import cho_factor, cho_solve

    items, done = transposed(x), 0
    at_start = dataclasses.replace(data, tick=lambda done: data.tick(0))
    similar = similar_items(at_start, a=0.5, b=0.5, c=0.3, top=top)
    parts = []
    for targets in _clusters(similar, np.diff(items.indptr)):
        own = similar[targets]
        known, places = np.unique(own.indices, return_inverse=True)
        strength = np.bincount(places, own.data**2) * ~np.isin(known, targets)
        order = np.argsort(-strength, kind="stable")[: max(_FEATURES, 2 * top)]
        features = np.r_[targets, known[order[strength[order] > 0]]]
        rows = items[features]
        gram = sparse.product(rows, transposed(rows)).astype(np.float64)
        gram[np.diag_indices(len(gram))] += ridges[features]
        columns = cho_solve(cho_factor(gram.T, overwrite_a=True), np.eye(len(gram), len(targets)))
        weights = (columns / -columns.diagonal()).T
        np.fill_diagonal(weights, 0)
        kept = np.argpartition(-np.abs(weights), min(top, len(features)) - 1)[:, :top]
        values = np.take_along_axis(weights, kept, 1).astype(np.float32)
        parts.append((values.ravel(), features[kept].ravel(), targets.repeat(kept.shape[1])))
        done += len(targets)
        data.tick(done / items.shape[0])
    values, sources, targets = map(np.concatenate, zip(*parts, strict=True))
    return sparse.compact(csr_array((values, (sources, targets)), similar.shape))


def _clusters(similar: csr_array, degrees: NDArray[np.integer]) -> Iterator[NDArray[np.intp]]:
    """Groups of items that have much the same neighbours, from the most popular item on."""
    free = degrees > 0
    for item in np.argsort(-degrees, kind="stable").tolist():
        if free[item]:
            near = similar.indices[similar.indptr[item] : similar.indptr[item + 1]]
            targets = np.r_[item, near[free[near]][: _TARGETS - 1]]
            free[targets] = False
            yield targets


def _inverse_gram(x: csr_array, ridges: NDArray[np.float64], tick: Tick) -> NDArray[np.floating]:
    """(XXᵀ + diag(ridges))⁻¹, in the memory of the result.

    The sweep operator takes as many operations as LAPACK's inverse, and can stop between blocks.
    """
    from scipy.linalg import get_blas_funcs

    size, columns, roots = x.shape[0], transposed(x), ridges**-0.5
    condition = (roots * (x @ (columns @ roots))).max()
    matrix = np.empty((size, size), np.float32 if condition < _SINGLE_PRECISION else float, "F")
    for rows in blocks(size, size):
        matrix[:, rows] = sparse.product(x[rows], columns).T
        tick(0)
    matrix[np.diag_indices(size)] += ridges
    syrk = get_blas_funcs("syrk", (matrix,))
    for pivots in sparse.runs(size, _PIVOTS_AT_ONCE):  # Only the lower triangle is kept up to date.
        panel = np.vstack([matrix[pivots, : pivots.start].T, matrix[pivots.start :, pivots]])
        root = np.linalg.inv(np.linalg.cholesky(panel[pivots]))
        panel[pivots] = 0
        half = panel @ root.T
        matrix = syrk(-1.0, half.T, 1.0, matrix, trans=1, lower=1, overwrite_c=1)
        panel = half @ root
        panel[pivots] = -root.T @ root
        matrix[:, pivots], matrix[pivots] = panel, panel.T
        tick(pivots.stop / size)
    tiles = sparse.runs(size, _PIVOTS_AT_ONCE)
    for rows, others in itertools.combinations(tiles, 2):
        matrix[rows, others] = matrix[others, rows].T
    for rows in tiles:
        matrix[rows, rows] = np.tril(matrix[rows, rows]) + np.tril(matrix[rows, rows], -1).T
    return np.negative(matrix, out=matrix)


def _top(size: Size, top: int | None) -> int:
    return _USUAL_TOP * (min(size.users, size.items) > MOST_EXACT) if top is None else top


def _starts(data: Holdout) -> list[Settings]:
    size = Size.of(data.train)
    exact = min(size.users, size.items) <= _MOST_SEARCHED_EXACTLY
    ridge = nearest(RIDGES, max(20, size.pairs / size.items))
    return [{"l2": ridge, "top": None if exact else _USUAL_TOP}]


def _cost(size: Size, top: int | None, **_: float) -> Cost:
    if top := _top(size, top):
        return Cost(1e7 * size.items + 1e5 * size.pairs, 10 * size.items, 40 * top * size.items)
    side = size.items if size.items <= 2 * size.users else size.users
    each = size.items * size.pairs / size.users if side == size.items else side**2 + 8 * size.pairs
    return Cost(side**3, each, 12 * side**2 + 36 * size.pairs)


EASE = Signal(
    "ease",
    fit,
    score,
    settings={
        "l2": Setting(100.0, RIDGES),
        "b": Setting(0.3, POWERS),
        "p": Setting(0.5, (0.0, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 50.0)),
        "top": Setting(None, (0, 10, 20, 50, 100, 200, 500, 1000), tuned=False),
    },
    starts=_starts,
    unsuited=needs_history,
    cost=_cost,
)
