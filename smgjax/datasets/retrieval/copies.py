"""Documents that are the same as each other, or as a query."""

import collections
import hashlib
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.sparse import csr_array

from smgjax.datasets.parts import Vectors
from smgjax.datasets.retrieval.pools import Floats
from smgjax.datasets.retrieval.texts import Texts

_SAME_COSINE = 0.9999
"""One text's vectors differ a little from one batch or precision to another."""


def find_copies(ids: Sequence[str], texts: Texts | None, vectors: Floats | None) -> list[list[int]]:
    """`Parts.copies`, by the texts or else by the vectors."""
    rows = () if vectors is None else (hashlib.sha256(row.data).digest() for row in vectors)
    first: dict[object, int] = {}
    later = collections.defaultdict(list)
    for place, content in enumerate(rows if texts is None else texts.documents):
        if (original := first.setdefault(content, place)) != place:
            later[original].append(place)
    return [sorted([each, *later[each]], key=ids.__getitem__, reverse=True) for each in later]


def find_selves(
    queries: Sequence[str],
    places: Mapping[str, int],
    texts: Texts | None,
    vectors: Vectors | None,
    relevant: csr_array,
) -> csr_array | None:
    """`Candidates.selves`: the documents that have a query's id, and its text or else its vector.

    The document may have a title before that text. One that is judged relevant is an answer.
    """

    def same(query: int, document: int) -> bool:
        if texts is not None:
            asked = texts.queries[query].casefold().split()
            words = texts.documents[document].casefold().split()
            return bool(asked) and words[-len(asked) :] == asked
        assert vectors is not None
        u, v = vectors.users[query], vectors.items[document]
        return bool(u @ v > _SAME_COSINE * np.linalg.norm(u) * np.linalg.norm(v))

    named = ((query, places[name]) for query, name in enumerate(queries) if name in places)
    if not (pairs := [pair for pair in named if same(*pair) and not relevant[pair]]):
        return None
    return csr_array((np.ones(len(pairs), np.float32), np.transpose(pairs)), shape=relevant.shape)
