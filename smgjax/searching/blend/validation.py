"""All that a blend search asks of the validation pairs, under the scheduler's clock and journal.

A replay takes each answer from the journal, and so fits no signal until something new is asked.
"""

import dataclasses
import functools
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from smgjax.blending.leaves import UnfitError
from smgjax.blending.scoring import Fits, Scoring
from smgjax.blending.table import Assessed, Table
from smgjax.metrics.blends import METRIC, signals_in, with_settings
from smgjax.metrics.tree import Tree
from smgjax.ranking.measures import Measures, measure
from smgjax.searching.blend.evolution import Member, to_member
from smgjax.searching.blend.terms import Sum
from smgjax.searching.scheduler import Scheduler
from smgjax.signals.contract import Size

COST_PRICE = 0.001
"""A formula's score is lowered by this share for each tenfold of a signal's cost."""

MULTIPLY_ADDS_A_SECOND = 4e10
"""Until a signal's own pace has been measured."""
_FREE_WORK = 1e10


class Pace(NamedTuple):
    """Seconds for a fit, and for ranking one user."""

    fit: float
    user: float


@dataclasses.dataclass(eq=False)
class Paces:
    """What signals take on this machine: their estimates, scaled by the last one measured."""

    fits: Fits
    _measured: dict[Tree, Pace] = dataclasses.field(default_factory=dict)
    _latest: dict[Any, Tree] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def size(self) -> Size:
        return Size.of(self.fits.data.train)

    def note(self, tree: Tree, pace: Pace) -> None:
        key = self.fits.leaf(tree).fitted_as
        self._measured[key], self._latest[tree.operator] = pace, key

    def is_fitted(self, tree: Tree) -> bool:
        return self.fits.leaf(tree).fitted_as in self._measured

    def of(self, tree: Tree) -> Pace:
        if known := self._measured.get(self.fits.leaf(tree).fitted_as):
            return known
        if (latest := self._latest.get(tree.operator)) is None:
            return self._estimate(tree)
        parts = zip(
            self._measured[latest], self._estimate(tree), self._estimate(latest), strict=True
        )
        return Pace(*(measured * own / other for measured, own, other in parts))

    def seconds(self, formulas: Sequence[Tree], users: int, growth: float = 1.0) -> float:
        """For fitting their signals on so many times the pairs, and ranking by each formula."""
        fitted = {self.fits.leaf(each).fitted_as: each for each in signals_in(*formulas)}
        ranking = sum(self.of(each).user for tree in formulas for each in signals_in(tree))
        return growth * (sum(self.of(each).fit for each in fitted.values()) + users * ranking)

    def price(self, signals: Sequence[Tree]) -> float:
        """By the estimates, so that no choice depends on the machine."""
        return sum(map(self._price, signals))

    @functools.cache  # noqa: B019  One lives as long as a search.
    def _price(self, tree: Tree) -> float:
        work = self.fits.leaf(tree).cost(self.size).in_all(self.size)
        return COST_PRICE * float(np.log10(1 + work / _FREE_WORK))

    def _estimate(self, tree: Tree) -> Pace:
        cost = self.fits.leaf(tree).cost(self.size)
        return Pace(*((x + 1e6) / MULTIPLY_ADDS_A_SECOND for x in (cost.fit, cost.score)))


@dataclasses.dataclass(eq=False)
class Validation:
    """Each method gives None if its stage stopped it.

    Attributes:
        refused: Why each signal that cannot be had cannot.
    """

    scoring: Scoring
    scheduler: Scheduler
    paces: Paces
    alone: dict[Tree, Measures] = dataclasses.field(default_factory=dict)
    refused: dict[Tree, str] = dataclasses.field(default_factory=dict)
    _table: tuple[frozenset[Tree], Table] | None = None

    @property
    def users(self) -> int:
        return len(self.scoring.users)

    def single(self, leaf: Tree) -> Measures | None:
        """The signal's own ranking. It is None too if the signal is refused."""

        def work() -> Any:
            try:
                self.scoring.fits.fitted(leaf)
            except UnfitError as error:
                return str(error)
            began, per_user = time.perf_counter(), self.scoring.alone(leaf)
            means = {name: float(values.mean()) for name, values in per_user.items()}
            return means, self._pace(leaf, began, self.users)

        if leaf not in self.alone and leaf not in self.refused:
            if isinstance(found := self.scheduler.once(f"alone {leaf}", work), str):
                self.refused[leaf] = found
            elif found is not None:
                self.alone[leaf] = found[0]
                self.paces.note(leaf, Pace(*found[1]))
        return self.alone.get(leaf)

    def scored(self, shortlist: Sequence[Tree], leaf: Tree) -> bool:
        """Scores a signal on the shortlist of those signals."""

        def work() -> Any:
            try:
                table = self.table(shortlist)
                self.scoring.fits.fitted(leaf)
            except UnfitError:
                return None
            began = time.perf_counter()
            table.column(leaf).block_until_ready()
            return self._pace(leaf, began, len(table.rows))

        found = self.scheduler.once(f"column {leaf}", work)
        if found is not None and not self.paces.is_fitted(leaf):
            self.paces.note(leaf, Pace(*found))
        return found is not None

    def members(self, shortlist: Sequence[Tree], sums: Sequence[Sum]) -> list[Member] | None:
        """The sums, fitted and judged on the shortlist of those signals."""
        name = f"{len(sums)} sums from {sums[0][0].tree}"
        found = self.scheduler.once(name, lambda: self.table(shortlist).assess(sums))
        return found and [
            to_member(terms, Assessed(*own), self.paces.price)
            for terms, own in zip(sums, found, strict=True)
        ]

    def measures(self, formula: Tree, *, sure: bool = False) -> Measures | None:
        """Of the formula as it is written. None too if it cannot be had, unless it is `sure`."""

        def work() -> Measures | None:
            try:
                table = self.table(signals_in(formula))
            except UnfitError:
                if sure:
                    raise
                return None
            per_user = measure(table.ranking(formula), table.relevant[table.rows], table.k)
            return {name: float(values.sum() / self.users) for name, values in per_user.items()}

        return self.scheduler.once(f"measures {formula}", work)

    def table(self, signals: Sequence[Tree]) -> Table:
        key = frozenset(with_settings(each, {METRIC: None}) for each in signals)
        if self._table is None or self._table[0] != key:
            self._table = None
            self._table = key, self.scoring.table(list(key))
        return self._table[1]

    def _pace(self, leaf: Tree, began: float, users: int) -> Pace:
        fits = self.scoring.fits
        user = (time.perf_counter() - began) / max(1, users)
        return Pace(fits.seconds[fits.leaf(leaf).fitted_as], user)
