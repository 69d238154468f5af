"""All that is known of queries and documents, apart from the judgements."""

import collections
import dataclasses
import functools
import hashlib
import json
from collections.abc import Sequence

from smgjax.datasets.retrieval import pools
from smgjax.datasets.retrieval.pools import Floats, Shortlist
from smgjax.datasets.retrieval.texts import Texts

USUAL_POOL = 100
MOST_DOCUMENTS_RANKED, MOST_PAIRS_RANKED = 20_000, 2**26
"""Past either of these, formulas rerank a pool unless the user says otherwise."""


@dataclasses.dataclass(frozen=True, eq=False)
class Collection:
    """What is costly is computed when it is first needed, and once.

    Attributes:
        vectors: Those of the queries, and those of the documents.
        pool: If not 0, formulas rank only the `shortlist`, which has this many documents from
            each source.
        given: The shortlist of a TREC run.
        copies: Groups of documents that are the same, each in descending order of their ids.
    """

    texts: Texts | None
    vectors: tuple[Floats, Floats] | None
    pool: int = 0
    given: Shortlist | None = None
    text_model: str | None = None
    copies: Sequence[Sequence[int]] = ()

    @functools.cached_property
    def shortlist(self) -> Shortlist:
        if self.given is not None:
            return self.given
        bm25 = None if self.texts is None else self.texts.bm25
        return pools.leading(self.vectors, bm25, self.pool or USUAL_POOL)

    @property
    def ranked(self) -> Shortlist | None:
        """What a formula ranks. None stands for every document."""
        return self.shortlist if self.pool else None

    @functools.cached_property
    def lexical(self) -> Floats:
        """BM25 for each query and each document that is `ranked` for it."""
        assert self.texts is not None
        return pools.lexical_scores(self.texts.bm25, self.ranked)

    @functools.cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(str(self.pool).encode())
        if (texts := self.texts) is not None:
            for text in (texts.language, *texts.queries, *texts.documents):
                digest.update(json.dumps(text).encode())
        for array in (*(self.vectors or ()), *([] if self.given is None else [self.given])):
            digest.update(str(array.shape).encode())
            digest.update(array.data)
        return digest.hexdigest()


def find_copies(ids: Sequence[str], texts: Texts | None, vectors: Floats | None) -> list[list[int]]:
    """`Collection.copies`, by the texts or else by the vectors."""
    rows = () if vectors is None else (hashlib.sha256(row.data).digest() for row in vectors)
    first: dict[object, int] = {}
    later = collections.defaultdict(list)
    for place, content in enumerate(rows if texts is None else texts.documents):
        if (original := first.setdefault(content, place)) != place:
            later[original].append(place)
    return [sorted([each, *later[each]], key=ids.__getitem__, reverse=True) for each in later]
