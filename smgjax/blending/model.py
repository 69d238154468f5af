"""A fitted blend, which ranks for any histories. It is what is tested, saved and served."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from smgjax.blending.leaves import Fitted, Leaf, Signals
from smgjax.blending.shortlists import LENGTH, Popular
from smgjax.blending.values import top, values
from smgjax.deadlines import Tick, unhurried
from smgjax.kernels import sparse
from smgjax.metrics import operators as op
from smgjax.metrics.blends import signals_in
from smgjax.metrics.tree import Tree
from smgjax.ranking.full import Ranking
from smgjax.signals.contract import BLOCK_FLOATS, Arrays
from smgjax.signals.histories import Histories
from smgjax.signals.storing import packed, unpacked

_FEWEST_USERS, _MOST_USERS = 16, 256
_OF_HISTORIES = ("starts", "items", "ages", "later", "users")


@dataclasses.dataclass(frozen=True, eq=False)
class Blend:
    """A formula, its signals' arrays, and the histories of the users that it was fitted on."""

    tree: Tree
    fitted: Mapping[Tree, Fitted]
    popular: Popular
    histories: Histories

    def top(
        self, histories: Histories, hidden: csr_array, k: int, tick: Tick = unhurried
    ) -> Ranking:
        """The best K items that are not `hidden`. K is cut to the number of items."""
        count = max(k, LENGTH)

        def ranked(rows: NDArray[np.intp]) -> tuple[Any, ...]:
            own, mask = histories[rows], hidden[rows]
            scored = {tree: each.scores(own) for tree, each in self.fitted.items()}
            lists = [self.popular.named(each.everywhere, mask, count) for each in scored.values()]
            shortlist = self.popular.shortlist(lists, mask, count)
            leaves = {tree: each.at(shortlist.items) for tree, each in scored.items()}
            leaves[op.HISTORY()] = lengths(own)
            found = top(values(self.tree, leaves.__getitem__, shortlist.listed), shortlist, k)
            return found.items, found.scores, np.full(len(rows), found.finite)

        if not len(histories):
            shape = 0, min(k, histories.width)
            return Ranking(np.empty(shape, np.int32), np.empty(shape, np.float32), True)
        items, scores, finite = in_blocks(ranked, len(histories), histories.width, tick)
        return Ranking(items, scores, bool(finite.all()))

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        arrays = {"popular": self.popular.order, "known": np.array(self.popular.known)}
        arrays |= {f"history.{name}": getattr(self.histories, name) for name in _OF_HISTORIES}
        shared = {each.leaf.fitted_as: each.arrays for each in self.fitted.values()}
        for place, own in enumerate(shared.values()):
            arrays |= packed(own, f"{place}.")
        return arrays

    @classmethod
    def from_arrays(cls, tree: Tree, arrays: Arrays, signals: Signals) -> "Blend":
        leaves = [Leaf.of(each, signals) for each in signals_in(tree)]
        distinct = dict.fromkeys(leaf.fitted_as for leaf in leaves)
        shared = {key: unpacked(arrays, f"{place}.") for place, key in enumerate(distinct)}
        fitted = {leaf.tree: Fitted(leaf, shared[leaf.fitted_as]) for leaf in leaves}
        rows: Any = {name: arrays[f"history.{name}"] for name in _OF_HISTORIES}
        popular = Popular(arrays["popular"], int(arrays["known"]))
        return cls(tree, fitted, popular, Histories(**rows, width=len(popular.order)))


def lengths(histories: Histories) -> NDArray[np.float32]:
    """A column of each user's number of items."""
    return np.diff(histories.matrix().indptr).astype(np.float32)[:, None]


def in_blocks(
    work: Callable[[NDArray[np.intp]], tuple[Any, ...]], users: int, items: int, tick: Tick
) -> list[Any]:
    """The arrays that `work` gives for blocks of rows, joined. Blocks come in few sizes."""
    size = min(_MOST_USERS, max(_FEWEST_USERS, BLOCK_FLOATS // items))
    size = min(1 << size.bit_length() - 1, 1 << (users - 1).bit_length())
    blocks = [np.resize(np.arange(users)[rows], size) for rows in sparse.runs(users, size)]

    def ticked() -> Iterator[tuple[Any, ...]]:
        for done, found in enumerate(sparse.on_cores(work, blocks), 1):
            yield found
            tick(done / len(blocks))

    return [np.concatenate(parts)[:users] for parts in zip(*ticked(), strict=True)]
