"""A fitted blend, which ranks for any histories. It is what is tested, saved and served."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from smgjax.blending.leaves import Fitted, Leaf, Signals, are_filled
from smgjax.blending.shortlists import LENGTH, Popular
from smgjax.blending.values import top, values
from smgjax.deadlines import Tick, unhurried
from smgjax.kernels import sparse
from smgjax.metrics import operators as op
from smgjax.metrics.blends import signals_in, terms_of
from smgjax.metrics.tree import Tree
from smgjax.ranking.full import Ranking
from smgjax.signals.contract import BLOCK_FLOATS, Arrays
from smgjax.signals.histories import Histories
from smgjax.signals.storing import packed, unpacked, with_copies, without_copies

_FEWEST_USERS, _MOST_USERS = 16, 256
_OF_HISTORIES = ("starts", "items", "ages", "later", "users")
_GIVEN = "given."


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
        fills = are_filled((each.leaf for each in self.fitted.values()), histories)

        def ranked(rows: NDArray[np.intp]) -> tuple[Any, ...]:
            own, mask = histories[rows], hidden[rows]
            scored = {tree: each.scores(own) for tree, each in self.fitted.items()}
            lists = [self.popular.named(each.everywhere, mask, count) for each in scored.values()]
            left_out = self.are_strangers(own) & (not self._ranks_strangers)
            lists = [np.where(left_out[:, None], -1, each) for each in lists]
            shortlist = self.popular.shortlist(lists, mask, count, fills=fills[rows])
            items, listed = shortlist.items[:, :LENGTH], shortlist.listed[:, :LENGTH]
            leaves = {tree: each.at(items) for tree, each in scored.items()}
            leaves[op.HISTORY()] = own.lengths
            scores = np.zeros(shortlist.items.shape, np.float32)
            scores[:, :LENGTH] = values(self.tree, leaves.__getitem__, listed)
            found = top(np.where(left_out[:, None], 0, scores), shortlist, k)
            return found.items, found.scores, np.full(len(rows), found.finite)

        if not len(histories):
            shape = 0, min(k, histories.width)
            return Ranking(np.empty(shape, np.int32), np.empty(shape, np.float32), True)
        items, scores, finite = in_blocks(ranked, len(histories), histories.width, tick)
        return Ranking(items, scores, bool(finite.all()))

    def are_strangers(self, histories: Histories) -> NDArray[np.bool_]:
        """For each user, whether they have no row, and nothing else that a signal reads."""
        found, users = np.diff(histories.starts) == 0, histories.users
        for each in self.fitted.values():
            if each.leaf.signal.history == "query":
                return np.zeros(len(users), bool)
            if each.leaf.signal.history == "list":
                found &= np.diff(each.scores(histories).read.indptr) == 0
            if "users" in each.arrays:
                found &= (users < 0) | ~each.arrays["users"][users].any(axis=1)
        return found

    @functools.cached_property
    def _ranks_strangers(self) -> bool:
        """If it ranks for all alike or follows a trend. Else they get what is popular now."""

        def for_all(tree: Tree) -> bool:
            return all(self.fitted[x].leaf.signal.history == "none" for x in signals_in(tree))

        trends = (x for x in terms_of(self.tree) if x.tree.reads(op.signal("trend")))
        return for_all(self.tree) or sum(x.weight for x in trends if for_all(x.tree)) > 0

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        arrays = {"popular": self.popular.order, "known": np.array(self.popular.known)}
        arrays |= {f"history.{name}": getattr(self.histories, name) for name in _OF_HISTORIES}
        shared = {each.leaf.fitted_as: each.arrays for each in self.fitted.values()}
        for place, own in enumerate(shared.values()):
            arrays |= packed(own, f"{place}.")
        return without_copies(arrays | packed(self.histories.given, _GIVEN))

    @classmethod
    def from_arrays(cls, tree: Tree, arrays: Arrays, signals: Signals) -> "Blend":
        arrays, leaves = with_copies(arrays), [Leaf.of(each, signals) for each in signals_in(tree)]
        distinct = dict.fromkeys(leaf.fitted_as for leaf in leaves)
        shared = {key: unpacked(arrays, f"{place}.") for place, key in enumerate(distinct)}
        fitted = {leaf.tree: Fitted(leaf, shared[leaf.fitted_as]) for leaf in leaves}
        rows: Any = {name: arrays[f"history.{name}"] for name in _OF_HISTORIES}
        popular = Popular(arrays["popular"], int(arrays["known"]))
        histories = Histories(**rows, width=len(popular.order), given=unpacked(arrays, _GIVEN))
        return cls(tree, fitted, popular, histories)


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
