"""The texts of queries and documents, and what is counted in them: vocabularies and BM25."""

import collections
import dataclasses
import functools
import math
import re
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from smgjax.errors import SmgjaxError
from smgjax.inputs import OTHER_SCRIPTS, Vocabulary, tokens

_STRAY_SHARE = 0.1
"""English collections quote a word of another script here and there."""

RARE_SHARE = 0.005
"""A term is rare if it occurs in the documents, but in at most this share of them."""


@dataclasses.dataclass(frozen=True, eq=False)
class Bm25:
    """`asked @ postings` is each query's score for each document."""

    words: Vocabulary
    postings: csr_array
    asked: csr_array

    def scores(self, queries: slice | NDArray[np.integer]) -> NDArray[np.float32]:
        return (self.asked[queries] @ self.postings).toarray()

    def has_rare_term(self) -> NDArray[np.bool_]:
        rare = np.diff(self.postings.indptr) <= max(1, RARE_SHARE * self.postings.shape[1])
        return self.asked @ rare.astype(np.float32) > 0


@dataclasses.dataclass(frozen=True, eq=False)
class Texts:
    queries: Sequence[str]
    documents: Sequence[str]
    language: str
    _bags: dict = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def any_script(self) -> bool:
        """Whether a query, or many documents, have a script whose runs of letters are no words."""

        def count(texts: Sequence[str]) -> int:
            return sum(
                not text.isascii() and bool(re.search(OTHER_SCRIPTS, text)) for text in texts
            )

        return count(self.queries) > 0 or count(self.documents) > _STRAY_SHARE * len(self.documents)

    @functools.cached_property
    def bm25(self) -> Bm25:
        """Lucene's variant, with k1 = 1.5 and b = 0.75."""
        import bm25s

        lists = list(self._terms("words"))
        words = self._commonest(lists, "words", None)
        numbered = [[words.places[term] for term in each] for each in lists]
        index = bm25s.BM25()
        index.index((numbered, words.places), create_empty_token=False, show_progress=False)
        parts = tuple(index.scores[name] for name in ("data", "indices", "indptr"))
        postings = csr_array(parts, shape=(len(words.terms), len(lists)))
        return Bm25(words, postings, words.counts(self.queries))

    def bags(self, kind: str, size: int) -> tuple[Vocabulary, csr_array, csr_array]:
        """The terms that the most documents have, and the queries and the documents in them."""
        if (kind, size) not in self._bags:
            known = self._commonest(self._terms(kind), kind, size)
            self._bags[kind, size] = known, known.bags(self.queries), known.bags(self.documents)
        return self._bags[kind, size]

    def _terms(self, kind: str) -> Iterable[list[str]]:
        return tokens(self.documents, kind, self.language, self.any_script)

    def _commonest(self, lists: Iterable[list[str]], kind: str, size: int | None) -> Vocabulary:
        counts = collections.Counter(term for each in lists for term in set(each))
        if not counts:
            raise SmgjaxError("The documents have no words, apart from stop words.")
        terms = sorted(counts, key=lambda term: (-counts[term], term))[:size]
        rarity = [math.log(1 + len(self.documents) / counts[term]) for term in terms]
        return Vocabulary(kind, self.language, terms, rarity, self.any_script)
