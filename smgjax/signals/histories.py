"""What signals read of users: their rows, how recent each is, and what else was given."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from smgjax.datasets.holdout import Holdout
from smgjax.kernels import sparse
from smgjax.signals.contract import Setting, named
from smgjax.signals.times import HALF_LIVES, days, decay

RECENCY = {
    "recent": Setting(0.0, (0.5, 1.0, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 0.0)),
    "half_life": Setting(0.0, HALF_LIVES),
}
"""Settings of every signal that reads a history.

A row's weight halves for each `recent` rows of the user's that are later, and for each `half_life`
by which it is older than their latest.
"""


VECTORS, LIST, WORDS = "vectors_", "list_", "words"
"""The keys of `Histories.given`. A model's or a run's name follows the first two."""


class Queries(NamedTuple):
    """One model's vectors of some queries, and the counts of their words. Either may be None."""

    vectors: Any
    words: Any


@dataclasses.dataclass(frozen=True, eq=False)
class Histories:
    """Each user's rows, in the order of their items. An item may come again.

    Attributes:
        starts: User i has the rows from `starts[i]` up to `starts[i + 1]`.
        ages: How much older each row is than its user's latest.
        later: How many of the user's rows are later.
        users: Each user's row in the data, or -1 for a stranger.
        width: The number of items there are.
        given: Arrays with a row for each user: a query's vectors and words, and ranked lists.
    """

    starts: NDArray[np.int64]
    items: NDArray[np.int32]
    ages: NDArray[np.float32]
    later: NDArray[np.float32]
    users: NDArray[np.int32]
    width: int
    given: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, data: Holdout) -> "Histories":
        (count, width), events = data.train.shape, data.events
        given = {LIST + name: ranking for name, ranking in data.rankings.items()}
        if data.by_query:  # Its judgements are no history, since a new query has none.
            given |= {VECTORS + name: each.users for name, each in data.embeddings.items()}
            given |= {} if data.texts is None else {WORDS: data.texts.bm25.asked}
            nothing = np.zeros(0, int)
            found = cls._from_rows(nothing, nothing, nothing, np.arange(count), width)
            return dataclasses.replace(found, given=given)
        users, items = data.train.nonzero() if events is None else (events.users, events.items)
        times = np.zeros(len(users)) if events is None or events.times is None else days(events)
        found = cls._from_rows(users, items, times, np.arange(count), width)
        return dataclasses.replace(found, given=given)

    @classmethod
    def of_baskets(cls, baskets: Sequence[Sequence[int]], width: int) -> "Histories":
        """Strangers' items, the latest last, all from one moment."""
        lengths = list(map(len, baskets))
        users = np.repeat(np.arange(len(baskets)), lengths)
        items = np.array([item for basket in baskets for item in basket], np.int32)
        order = np.lexsort((items, users))
        found = cls._from_rows(users[order], items[order], order, np.full(len(baskets), -1), width)
        return dataclasses.replace(found, ages=np.zeros_like(found.ages))

    @classmethod
    def _from_rows(cls, users: Any, items: Any, times: Any, known: Any, width: int) -> "Histories":
        starts = np.r_[0, np.cumsum(np.bincount(users, minlength=len(known)))]
        ages, later = np.zeros((2, len(users)), np.float32)
        if len(times) and np.ptp(times):
            order, ends = np.lexsort((times, users)), starts[1:][users]
            times = times[order]
            moments = np.flatnonzero(np.r_[(np.diff(times) != 0) | (np.diff(users) != 0), True]) + 1
            ages[order] = times[ends - 1] - times
            later[order] = ends - np.repeat(moments, np.diff(moments, prepend=0))
        return cls(starts, items.astype(np.int32), ages, later, known.astype(np.int32), width)

    def __len__(self) -> int:
        return len(self.users)

    def __getitem__(self, users: slice | NDArray[np.integer]) -> "Histories":
        first, lengths = self.starts[:-1][users], self.starts[1:][users] - self.starts[:-1][users]
        starts = np.r_[0, np.cumsum(lengths)]
        rows = np.arange(starts[-1]) + np.repeat(first - starts[:-1], lengths)
        items, ages, later = self.items[rows], self.ages[rows], self.later[rows]
        given = {name: each[users] for name, each in self.given.items()}
        return Histories(starts, items, ages, later, self.users[users], self.width, given)

    @property
    def lengths(self) -> NDArray[np.float32]:
        """A column of each user's number of items, or of each query's number of known words."""
        words = self.given.get(WORDS)
        counts = np.diff(self.matrix().indptr) if words is None else words.sum(axis=1)
        return counts.astype(np.float32)[:, None]

    def queries(self, model: str | None) -> Queries:
        vectors = self._under(VECTORS)
        return Queries(named(vectors, model) if vectors else None, self.given.get(WORDS))

    def ranking(self, run: str | None) -> csr_array:
        """A stranger has no list."""
        lists = self._under(LIST)
        return named(lists, run) if lists else csr_array((len(self), self.width), dtype=np.float32)

    def _under(self, prefix: str) -> dict[str, Any]:
        return {n.removeprefix(prefix): x for n, x in self.given.items() if n.startswith(prefix)}

    def matrix(
        self, recent: float = 0.0, half_life: float = 0.0, *, counts: bool = False
    ) -> csr_array:
        """Users × items: the weight of the pair's latest row or, with `counts`, of all its rows."""
        weights = decay(self.later, recent) * decay(self.ages, half_life)
        first = np.r_[np.diff(self.items, prepend=-1) != 0, True]
        first[self.starts] = True
        pairs = np.flatnonzero(first)
        merged = (np.add if counts else np.maximum).reduceat(weights, pairs[:-1])
        parts = merged, self.items[pairs[:-1]], np.searchsorted(pairs, self.starts)
        return sparse.compact(csr_array(parts, (len(self), self.width)))
