"""A formula's shortlist: its signals take turns to name their best items that are not hidden.

A signal names no item that it scores 0, and the most popular items fill any room that is left.
Lists hold places in the order of popularity, which also settles every tie.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from smgjax.datasets.holdout import Holdout
from smgjax.kernels import sparse
from smgjax.kernels.sparse import Floats, Ints
from smgjax.signals.times import popular_now

LENGTH = 200

_NONE = np.iinfo(np.int64).max


class Shortlist(NamedTuple):
    """Users × places.

    Attributes:
        items: In the order in which they were named, and -1 for none.
        listed: Those that the formula ranks. The others only follow them, if more are asked for.
    """

    items: Ints
    listed: NDArray[np.bool_]


@dataclasses.dataclass(frozen=True, eq=False)
class Popular:
    """The items from the most popular now to the least. The first `known` have any user."""

    order: Ints
    known: int

    @classmethod
    def of(cls, data: Holdout) -> "Popular":
        """Lots decide ties. Items with no pair do not change them, so the test pairs cannot."""
        counts = popular_now(data)
        known, rng = np.flatnonzero(counts), np.random.default_rng(0)
        order = np.r_[rng.permutation(known), rng.permutation(np.flatnonzero(counts == 0))]
        return cls(order[np.argsort(-counts[order], kind="stable")].astype(np.int32), len(known))

    @classmethod
    def by_lot(cls, data: Holdout) -> "Popular":
        """Documents, in an order that owes nothing to judgements. Copies fall as in trec_eval."""
        order = np.random.default_rng(0).permutation(data.train.shape[1]).astype(np.int32)
        places = np.argsort(order)
        for group in data.copies:
            order[np.sort(places[group])] = group
        return cls(order, len(order))

    @functools.cached_property
    def places(self) -> Ints:
        return np.argsort(self.order).astype(np.int32)

    def named(self, scores: Floats, hidden: csr_array, count: int = LENGTH) -> Ints:
        """One signal's list."""
        return sparse.best_places(scores, hidden, self.places, min(count, len(self.order)))

    def shortlist(
        self, lists: Sequence[Ints], hidden: csr_array, count: int = LENGTH, *, fills: Any = True
    ) -> Shortlist:
        """The order of the lists makes no difference. `fills` may be given for each user."""
        size, count = len(self.order), min(count, len(self.order))
        fill = np.full((hidden.shape[0], count), -1, np.int32)
        short = np.ones(len(fill), bool) & fills
        for each in lists:
            short &= each[:, -1] < 0
        if short.any():
            fill[short] = self._leading(hidden[short], count)
        places = np.hstack([*lists, fill]).astype(np.int64)
        turns = np.r_[np.tile(np.arange(count), len(lists)), count + np.arange(count)]
        places, turns = np.divmod(np.sort(places * 2 * count + turns), 2 * count)
        first = np.diff(places, prepend=-1) != 0
        keys = np.sort(np.where(first, turns * size + places, _NONE))[:, :count]
        turns, places = np.divmod(keys, size)
        listed = (keys != _NONE) & ((turns < count) | (places < self.known))
        listed[:, LENGTH:] = False
        return Shortlist(np.where(keys == _NONE, -1, self.order[places]), listed)

    def _leading(self, hidden: csr_array, count: int) -> Ints:
        width = min(len(self.order), count + int(np.diff(hidden.indptr).max()))
        free = hidden[:, self.order[:width]].toarray() == 0
        first = np.argsort(~free, axis=1, kind="stable")[:, :count]
        return np.where(np.take_along_axis(free, first, 1), first, -1).astype(np.int32)
