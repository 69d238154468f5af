"""For each query, the few documents that a formula reranks, or that its training draws from.

A shortlist is queries × places. Each row holds documents in ascending order, and then -1.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from smgjax.datasets.retrieval.texts import Bm25

Floats = NDArray[np.float32]
Shortlist = NDArray[np.int32]

USUAL_POOL = 100
_SCORES_AT_ONCE = 2**26


def leading(vectors: tuple[Floats, Floats] | None, bm25: Bm25 | None, size: int) -> Shortlist:
    """The top `size` by cosine, with the top `size` of the documents that share a word."""
    tops = []
    if vectors is not None:
        queries, documents = vectors
        lengths = np.sqrt(np.einsum("ij,ij->i", documents, documents)).clip(1e-12)
        rows = _rows(lambda block: queries[block] @ documents.T, len(queries), len(documents))
        tops.append([best(row / lengths, size) for row in rows])
    if bm25 is not None:
        tops.append([best_matches(row, size) for row in lexical_rows(bm25)])
    return to_shortlist([np.concatenate(each) for each in zip(*tops, strict=True)])


def best(scores: NDArray[np.floating], count: int) -> NDArray[np.intp]:
    """The places of the highest scores, in no order. A view would keep every place alive."""
    return np.argpartition(-scores, min(count, len(scores)) - 1)[:count].copy()


def best_matches(scores: Floats, count: int) -> NDArray[np.intp]:
    matches = np.flatnonzero(scores)
    return matches[best(scores[matches], count)] if len(matches) else matches


def to_shortlist(lists: Sequence[NDArray[np.integer]]) -> Shortlist:
    distinct = [np.unique(each) for each in lists]
    shortlist = np.full((len(lists), max([1, *map(len, distinct)])), -1, np.int32)
    for row, each in zip(shortlist, distinct, strict=True):
        row[: len(each)] = each
    return shortlist


def without(shortlist: Shortlist, pairs: csr_array) -> Shortlist:
    barred = np.split(pairs.indices, pairs.indptr[1:-1])
    rows = zip(shortlist, barred, strict=True)
    return to_shortlist([np.setdiff1d(row[row >= 0], own) for row, own in rows])


def lexical_scores(bm25: Bm25, shortlist: Shortlist | None) -> Floats:
    """BM25 for each place of the shortlist or, without one, for each document."""
    if shortlist is None:
        return bm25.scores(slice(None))
    return np.stack([row[own] for row, own in zip(lexical_rows(bm25), shortlist, strict=True)])


def lexical_rows(bm25: Bm25) -> Iterator[Floats]:
    return _rows(bm25.scores, bm25.asked.shape[0], bm25.postings.shape[1])


def _rows(scores: Callable[[slice], Floats], count: int, width: int) -> Iterator[Floats]:
    step = max(1, _SCORES_AT_ONCE // width)
    for first in range(0, count, step):
        yield from scores(slice(first, min(first + step, count)))
