"""Item neighbours: r W, with a zero diagonal and each row's `top` entries.

`neighbours` has W = D^−a Rᵀ Du^−b R D^−c. Its defaults are RP3β's, and cosine has a = c = 0.5 and
b = 0. `near` counts only a user's rows that are within `window` places of each other, and
`follows` only the later of those.
"""

import functools

import numpy as np
import scipy.sparse
from scipy.sparse import csr_array

from smgjax.datasets.holdout import Holdout
from smgjax.kernels import sparse
from smgjax.signals import linear
from smgjax.signals.contract import (
    BLOCK_FLOATS,
    Arrays,
    Cost,
    Observed,
    Setting,
    Settings,
    Signal,
    needs_history,
)
from smgjax.signals.linear import POWERS, degree_power, scaled, transposed
from smgjax.signals.times import HALF_LIVES, days, decay, needs_times, share_of_span

_TOPS = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)
_WINDOWS = (1, 2, 4, 8, 15, 30, 60)
_PAIRS_AT_ONCE = 2**18


def similar_items(data: Observed, a: float, b: float, c: float, top: int) -> csr_array:
    train = data.train
    left = scaled(transposed(train), rows=degree_power(train, 0, -a))
    right = scaled(train, degree_power(train, 1, -b), degree_power(train, 0, -c))
    parts = []
    for rows in _runs(left, _PAIRS_AT_ONCE):
        parts.append(sparse.strongest(left[rows], right, top, rows.start))
        data.tick(left.indptr[rows.stop] / max(1, left.nnz))
    return sparse.compact(scipy.sparse.vstack(parts))


def _fit_in_time(
    data: Observed, a: float, c: float, top: int, window: int, gap: float, *, both_ways: bool
) -> Arrays:
    """A pair of rows weighs half as much for each `gap` between them. Equal times go both ways."""
    assert data.events is not None
    order = np.lexsort((days(data.events), data.events.users))
    users, items, times = (
        x[order] for x in (data.events.users, data.events.items, days(data.events))
    )
    count, offsets = len(order), np.r_[-window:0, 1 : window + 1]
    shape = data.train.shape[1], count
    rows_of = sparse.compact(csr_array((np.ones(count), (items, np.arange(count))), shape))
    before, after = (degree_power(data.train, 0, -power) for power in (a, c))
    parts = []
    for block in _runs(rows_of, BLOCK_FLOATS // len(offsets)):
        own = rows_of[block]
        others = own.indices[:, None] + offsets
        inside, others = (others >= 0) & (others < count), others.clip(0, count - 1)
        gaps = times[others] - times[own.indices, None]
        counted = inside & (users[others] == users[own.indices, None]) & (both_ways | (gaps >= 0))
        found = items[others[counted]]
        starts = np.r_[0, np.cumsum(counted.sum(axis=1))]
        weights = decay(np.abs(gaps[counted]), gap) * after[found]
        windows = csr_array((weights, found, starts), (own.nnz, shape[0]))
        own = csr_array((own.data, np.arange(own.nnz), own.indptr), (own.shape[0], own.nnz))
        parts.append(sparse.strongest(scaled(own, before[block]), windows, top, block.start))
        data.tick(rows_of.indptr[block.stop] / count)
    return linear.chain(sparse.compact(scipy.sparse.vstack(parts)))


def _runs(matrix: csr_array, entries: int) -> list[slice]:
    """Runs of rows with about that many entries."""
    cuts = np.searchsorted(matrix.indptr, np.arange(entries, matrix.nnz, entries)).tolist()
    bounds = sorted({0, *cuts, matrix.shape[0]})
    return list(map(slice, bounds, bounds[1:]))


def _in_time(name: str, *, both_ways: bool) -> Signal:
    def starts(data: Holdout) -> list[Settings]:
        return [{"gap": share_of_span(data, 0.02), "recent": 5 if both_ways else 2}]

    return Signal(
        name,
        functools.partial(_fit_in_time, both_ways=both_ways),
        linear.through_chain,
        settings={
            "a": Setting(0.5, POWERS),
            "c": Setting(0.2, POWERS),
            "top": Setting(200, _TOPS),
            "window": Setting(15, _WINDOWS),
            "gap": Setting(0.0, HALF_LIVES),
        },
        starts=starts,
        unsuited=needs_times,
        cost=lambda size, top, window, **_: Cost(
            fit=(2e4 + 3e3 * window) * size.pairs,
            score=10 * size.items,
            bytes=24 * top * size.items + 60 * size.pairs + 50 * BLOCK_FLOATS,
        ),
    )


NEIGHBOURS = Signal(
    "neighbours",
    lambda data, **settings: linear.chain(similar_items(data, **settings)),
    linear.through_chain,
    settings={
        "a": Setting(0.7, POWERS),
        "b": Setting(0.7, POWERS),
        "c": Setting(0.3, POWERS),
        "top": Setting(200, _TOPS),
    },
    starts=lambda data: [{}, {"top": 10}, {"a": 0.5, "b": 0, "c": 0.5}],
    unsuited=needs_history,
    cost=lambda size, top, **_: Cost(
        fit=size.pairs * (1e3 + 150 * size.pairs / size.users),
        score=10 * size.items,
        bytes=24 * top * size.items + 40 * size.pairs,
    ),
)
NEAR, FOLLOWS = _in_time("near", both_ways=True), _in_time("follows", both_ways=False)
