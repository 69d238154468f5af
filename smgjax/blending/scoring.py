"""Signals and blends on one holdout's judged users, with what is dear kept for the next one."""

import dataclasses
import functools
import time
from collections.abc import Callable, Sequence
from typing import Any

from scipy.sparse import csr_array

from smgjax.blending.caches import Cache
from smgjax.blending.leaves import Fitted, Leaf, Signals, are_filled
from smgjax.blending.model import Blend, in_blocks
from smgjax.blending.shortlists import Popular, Shortlist
from smgjax.blending.table import Table
from smgjax.datasets.holdout import Holdout
from smgjax.deadlines import Tick, unhurried
from smgjax.errors import SmgjaxError
from smgjax.kernels.sparse import Floats, Ints
from smgjax.metrics import operators as op
from smgjax.metrics.blends import METRIC, signals_in, with_settings
from smgjax.metrics.tree import Tree
from smgjax.ranking.measures import PerUser, ideal_gains, judged_users, measure
from smgjax.signals.contract import Arrays
from smgjax.signals.histories import Histories
from smgjax.training.limits import usable_host_bytes

_MOST_ARRAY_BYTES, _LIST_BYTES = 3 * 2**29, 2**28


@dataclasses.dataclass(eq=False)
class Fits:
    """Signals fitted on one set of training pairs.

    Attributes:
        ticking: Gives the `Tick` of each piece of work.
        seconds: What each fit took, by `Leaf.fitted_as`.
    """

    data: Holdout
    signals: Signals
    ticking: Callable[[], Tick] = lambda: unhurried
    seconds: dict[Tree, float] = dataclasses.field(default_factory=dict)
    _arrays: Cache = dataclasses.field(
        default_factory=lambda: Cache(min(_MOST_ARRAY_BYTES, usable_host_bytes() / 4))
    )

    def leaf(self, tree: Tree) -> Leaf:
        return Leaf.of(tree, self.signals)

    def arrays(self, leaf: Leaf) -> Arrays:
        def timed() -> Arrays:
            began, tick = time.perf_counter(), self.ticking()
            tick(0)
            arrays = leaf.fit(self.data, tick)
            self.seconds[leaf.fitted_as] = time.perf_counter() - began
            return arrays

        return self._arrays.get(leaf.fitted_as, timed)

    def forget(self) -> None:
        """Frees the arrays."""
        self._arrays = Cache(self._arrays.most_bytes)

    def fitted(self, tree: Tree) -> Fitted:
        return Fitted(leaf := self.leaf(tree), self.arrays(leaf))

    def blend(self, tree: Tree) -> Blend:
        for each in signals_in(tree):  # A wrong setting is refused before anything is fitted.
            self.leaf(each)
        fitted = {each: self.fitted(each) for each in signals_in(tree)}
        return Blend(tree, fitted, self.popular, self.histories)

    @functools.cached_property
    def popular(self) -> Popular:
        data = self.data
        return Popular.by_lot(data) if data.by_query else Popular.of(data)

    @functools.cached_property
    def histories(self) -> Histories:
        return Histories.of(self.data)


@dataclasses.dataclass(eq=False)
class Scoring:
    """`held_out` says which users are judged, and what they want."""

    fits: Fits
    held_out: csr_array
    k: int
    _lists: Cache = dataclasses.field(default_factory=lambda: Cache(_LIST_BYTES))

    def __post_init__(self) -> None:
        self.users = judged_users(self.held_out)
        if not len(self.users):
            raise SmgjaxError(
                "No pair is held out, so nothing can be scored. The data is too small."
            )
        self.relevant, self.hidden = self.held_out[self.users], self.fits.data.excluded[self.users]
        self.histories, self._ideal = (
            self.fits.histories[self.users],
            ideal_gains(self.relevant, self.k),
        )

    def top(self, blend: Blend, depth: int = 0) -> Any:
        return blend.top(self.histories, self.hidden, max(self.k, depth), self.fits.ticking())

    def measures(self, items: Ints) -> PerUser:
        return measure(items, self.relevant, self.k, self._ideal, mrr=self.fits.data.by_query)

    def alone(self, leaf: Tree) -> PerUser:
        """A signal's own ranking. Of vectors, it is that of their usual metric."""
        places = self.named(leaf)[:, : self.k]
        fills = are_filled([self.fits.leaf(leaf)], self.histories)
        found = self.fits.popular.shortlist([places], self.hidden, self.k, fills=fills)
        return self.measures(found.items)

    def named(self, leaf: Tree) -> Ints:
        """The list that a signal names for each user."""

        def listed() -> Ints:
            fitted, popular = self.fits.fitted(leaf), self.fits.popular

            def block(rows: Any) -> tuple[Ints]:
                scores = fitted.scores(self.histories[rows]).everywhere
                return (popular.named(scores, self.hidden[rows]),)

            return self._in_blocks(block, len(self.users))[0]

        return self._lists.get(with_settings(leaf, {METRIC: None}), listed)

    def table(self, leaves: Sequence[Tree]) -> Table:
        """On the shortlists of a formula that has these signals."""
        lists, popular = list(map(self.named, leaves)), self.fits.popular
        fills = are_filled(map(self.fits.leaf, leaves), self.histories)

        def block(rows: Any) -> Shortlist:
            return popular.shortlist([x[rows] for x in lists], self.hidden[rows], fills=fills[rows])

        shortlist = Shortlist(*self._in_blocks(block, len(self.users)))
        return Table(shortlist, self.relevant, self.k, self._at)

    def _at(self, leaf: Tree, users: Any, items: Ints) -> Floats:
        if leaf.operator is op.HISTORY:
            return self.histories[users].lengths
        fitted = self.fits.fitted(leaf)

        def block(rows: Any) -> tuple[Floats]:
            return (fitted.scores(self.histories[users[rows]]).at(items[rows]),)

        return self._in_blocks(block, len(users))[0]

    def _in_blocks(self, work: Callable[[Any], tuple[Any, ...]], users: int) -> list[Any]:
        return in_blocks(work, users, self.histories.width, self.fits.ticking())
