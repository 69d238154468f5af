"""What may be known of users and items besides their pairs. No part needs another."""

import dataclasses
import functools
import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from smgjax.datasets.digests import digest_of
from smgjax.datasets.features import Features
from smgjax.datasets.retrieval import pools
from smgjax.datasets.retrieval.pools import Floats, Shortlist
from smgjax.datasets.retrieval.texts import Texts
from smgjax.inputs import TextModel

T = TypeVar("T")

TODAY = "today"
"""The name of a log's ranking, which is `--against_recommendations`."""


@dataclasses.dataclass(frozen=True, eq=False)
class Vectors:
    """Embeddings of one width, with a row for each user and for each item. Zeros are no vector.

    Attributes:
        users: It has no rows if the model has vectors of items alone.
        text_model: The model that made them from the texts, if one did.
    """

    users: Floats
    items: Floats
    text_model: TextModel | None = None

    @property
    def width(self) -> int:
        return self.items.shape[1]

    @property
    def arrays(self) -> tuple[Floats, Floats]:
        return self.users, self.items

    @property
    def has_users(self) -> bool:
        return len(self.users) > 0

    @functools.cached_property
    def gains(self) -> Floats:
        """What makes each item's vector a unit one."""
        lengths = np.sqrt(np.einsum("ij,ij->i", self.items, self.items))
        return np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 1e-12)


@dataclasses.dataclass(frozen=True, eq=False)
class Candidates:
    """A list of items for each user: the top by cosine and by BM25, unless it is `given`.

    Attributes:
        pool: How many items come from each source. With 0, every item is ranked, and the lists
            serve only to train on frozen vectors.
        selves: Users × items, with an entry where the item is the user itself. It is never listed
            or ranked.
    """

    pool: int = 0
    given: Shortlist | None = None
    selves: csr_array | None = None


def _shared(compute: Callable[["Parts"], T]) -> Callable[["Parts"], T]:
    """Computes once for all the holdouts that have the same content."""

    @functools.wraps(compute)
    def remembered(parts: "Parts") -> T:
        key = compute.__name__, parts.texts, parts.vectors, parts.candidates
        key += *parts.embeddings.values(), *map(id, parts.rankings.values())  # type: ignore[assignment]
        if key not in parts._computed:
            parts._computed[key] = compute(parts)
        return parts._computed[key]

    return remembered


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Parts:
    """What a `Dataset` hands to each of its holdouts unchanged. A query is a user here.

    Attributes:
        repeats: Whether a pair may be in several parts, and a seen item ranked again.
        by_query: Whether the users are queries. Each is held out whole, so none has a history
            when it is scored.
        embeddings: The user's models, by name. `vectors` is the first that has users.
        rankings: Lists that were made elsewhere, by name. Each is users × items, with positive
            values, and the best highest.
        copies: Groups of items that are the same, each in descending order of their ids.
    """

    repeats: bool = False
    by_query: bool = False
    texts: Texts | None = None
    vectors: Vectors | None = None
    embeddings: Mapping[str, Vectors] = dataclasses.field(default_factory=dict)
    rankings: Mapping[str, csr_array] = dataclasses.field(default_factory=dict)
    candidates: Candidates | None = None
    features: Features | None = None
    copies: Sequence[Sequence[int]] = ()
    _computed: dict[Any, Any] = dataclasses.field(default_factory=dict, repr=False)

    def parts(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(Parts)}

    @property
    def has_content(self) -> bool:
        return any((self.texts, self.vectors, self.candidates, self.embeddings, self.rankings))

    @property
    def has_given_model(self) -> bool:
        """Whether a log comes with a model that has learned from it elsewhere."""
        return not self.by_query and (self.vectors is not None or bool(self.rankings))

    def has_given(self, users: int) -> NDArray[np.bool_]:
        """For each of so many users, whether they have a vector or a list."""
        found = [x.users.any(axis=1) for x in self.embeddings.values() if x.has_users]
        found += [np.diff(each.indptr) > 0 for each in self.rankings.values()]
        return np.any([np.zeros(users, bool), *found], axis=0)

    @property
    def pool(self) -> int:
        return 0 if self.candidates is None else self.candidates.pool

    @property
    def selves(self) -> csr_array | None:
        return None if self.candidates is None else self.candidates.selves

    @property
    @_shared
    def shortlist(self) -> Shortlist | None:
        """The lists of `candidates`."""
        if self.candidates is None:
            return None
        if (lists := self.candidates.given) is None:
            vectors = None if self.vectors is None else self.vectors.arrays
            bm25 = None if self.texts is None else self.texts.bm25
            lists = pools.leading(vectors, bm25, self.pool or pools.USUAL_POOL)
        return lists if self.selves is None else pools.without(lists, self.selves)

    @property
    def ranked(self) -> Shortlist | None:
        """What a formula ranks. None stands for every item."""
        return self.shortlist if self.pool else None

    @property
    @_shared
    def lexical(self) -> Floats | None:
        """With texts, BM25 for each user and each item that is `ranked` for them."""
        return None if self.texts is None else pools.lexical_scores(self.texts.bm25, self.ranked)

    @property
    @_shared
    def content_fingerprint(self) -> str | None:
        """SHA-256 of the texts, the vectors, the lists and the candidates, if there are any."""
        if not self.has_content:
            return None
        digest = hashlib.sha256(str(self.pool).encode())
        if (texts := self.texts) is not None:
            for text in (texts.language, *texts.queries, *texts.documents):
                digest.update(json.dumps(text).encode())
            digest.update(b"any script" * texts.any_script)
        arrays: list[Any] = [] if self.vectors is None else list(self.vectors.arrays)
        if self.candidates is not None and self.candidates.given is not None:
            arrays.append(self.candidates.given)
        if self.selves is not None:
            arrays += [each.astype("<i8") for each in self.selves.nonzero()]
        for name, other in self.embeddings.items():
            if other is not self.vectors:
                digest.update(name.encode() * (len(self.embeddings) > 1))
                arrays += other.arrays
        for name, ranking in self.rankings.items():
            digest.update(digest_of(name * (len(self.rankings) > 1), [ranking]).encode())
        for array in arrays:
            digest.update(str(array.shape).encode())
            digest.update(array.data)
        return digest.hexdigest()

    def fingerprints(self) -> list[str | None]:
        """Those of the content and of the features."""
        features = None if self.features is None else self.features.fingerprint
        return [self.content_fingerprint, features]
