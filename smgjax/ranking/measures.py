"""Recall, NDCG and the reciprocal rank for each user, as trec_eval defines them."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

PerUser = dict[str, NDArray[np.float64]]
Measures = dict[str, float]

RUN_DEPTH = 100
"""How many documents a TREC run file has for each query."""


def judged_users(held_out: csr_array) -> NDArray[np.int32]:
    """The users who have a relevant item. Means are taken over them."""
    return np.flatnonzero((held_out > 0).sum(axis=1)).astype(np.int32)


def ndcg(measures: Measures | None) -> float:
    """NDCG@K, and 0 where there is none."""
    return next((value for name, value in (measures or {}).items() if name.startswith("ndcg")), 0.0)


def ideal_gains(relevant: csr_array, k: int) -> NDArray[np.float64]:
    """Each row's discounted gain at K under the best possible ranking."""
    owners = np.repeat(np.arange(relevant.shape[0]), np.diff(relevant.indptr))
    grades = relevant.data.astype(np.float64).clip(0)
    grades = grades[np.lexsort((-grades, owners))]
    places = np.arange(relevant.nnz) - relevant.indptr[owners]
    gains = (places < k) * grades / np.log2(places + 2)
    return np.bincount(owners, gains, relevant.shape[0]).astype(np.float64)


def measure(
    top: NDArray[np.integer],
    relevant: csr_array,
    k: int,
    ideal: NDArray[np.float64] | None = None,
    *,
    mrr: bool = False,
) -> PerUser:
    """`recall@K`, `ndcg@K` and any `mrr@K` of each row of `top`, in which -1 stands for no item.

    Row i of `relevant` has that user's grades. Those above zero count, and there must be one.
    """
    top = top[:, :k]
    rows = np.repeat(np.arange(len(top)), top.shape[1])
    found = relevant[rows, top.clip(0).ravel()] if top.size else np.zeros(0)
    grades = found.reshape(top.shape).clip(0) * (top >= 0)
    gains = (grades / np.log2(np.arange(top.shape[1]) + 2)).sum(axis=1)
    reciprocal = ((grades > 0) / np.arange(1, top.shape[1] + 1)).max(axis=1, initial=0)
    return {
        f"recall@{k}": (grades > 0).sum(axis=1) / (relevant > 0).sum(axis=1),
        f"ndcg@{k}": gains / (ideal_gains(relevant, k) if ideal is None else ideal),
        **({f"mrr@{k}": reciprocal} if mrr else {}),
    }
