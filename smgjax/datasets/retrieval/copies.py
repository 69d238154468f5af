"""Documents that are the same as each other."""

import collections
import hashlib
from collections.abc import Sequence

from smgjax.datasets.retrieval.pools import Floats
from smgjax.datasets.retrieval.texts import Texts


def find_copies(ids: Sequence[str], texts: Texts | None, vectors: Floats | None) -> list[list[int]]:
    """`Parts.copies`, by the texts or else by the vectors."""
    rows = () if vectors is None else (hashlib.sha256(row.data).digest() for row in vectors)
    first: dict[object, int] = {}
    later = collections.defaultdict(list)
    for place, content in enumerate(rows if texts is None else texts.documents):
        if (original := first.setdefault(content, place)) != place:
            later[original].append(place)
    return [sorted([each, *later[each]], key=ids.__getitem__, reverse=True) for each in later]
