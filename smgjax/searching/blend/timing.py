"""What signals cost, and how a blend search spends its budget.

A stage may take a share of the time that is free: what is left, less what the end would cost now.
"""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from smgjax.blending.scoring import Fits
from smgjax.metrics.blends import signals_in
from smgjax.metrics.tree import Tree
from smgjax.searching.scheduler import MARGIN, Scheduler
from smgjax.signals.contract import Size

COST_PRICE = 0.001
"""A formula's score is lowered by this share for each tenfold of a signal's cost."""

MULTIPLY_ADDS_A_SECOND = 4e10
"""Until a signal's own pace has been measured."""
_FREE_WORK = 1e10
_DEAREST_FIT = 0.025
"""Tuning makes no signal dearer than this share of the budget, by its estimate."""
_WRITING = 1.0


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
class Timetable:
    """The stages of a search, and what there is time for in the present one.

    Attributes:
        test_size: The test's training pairs and users.
        leading: The formulas that the end would judge and test now: the best blend, if there is
            one, and the others.
        judged_users: The validation users that the end would judge them on.
    """

    scheduler: Scheduler
    paces: Paces
    test_size: tuple[int, int]
    leading: Callable[[], tuple[Sequence[Tree], Sequence[Tree]]]
    judged_users: int
    _rest: float = 0.0

    @contextlib.contextmanager
    def stage(self, title: str, share: float | None) -> Iterator[None]:
        """With no share, nothing stops it."""
        self._rest = -math.inf
        if share is not None:
            self._rest = (1 - share) * self.scheduler.left() + share * self._reserve()
        with self.scheduler.stage(title, lambda: self._rest):
            yield

    def left(self) -> float:
        """Of the stage."""
        return self.scheduler.left() - max(self._rest, self._reserve())

    @property
    def most_work(self) -> float:
        return _DEAREST_FIT * (self.scheduler.budget or math.inf) * MULTIPLY_ADDS_A_SECOND

    def can_try(self, leaf: Tree, users: int) -> bool:
        """Whether the stage has time for it, and the run then for its test."""
        pace, (blend, others) = self.paces.of(leaf), self.leading()
        seconds = pace.user * users + pace.fit * (not self.paces.is_fitted(leaf))
        with_test = seconds + self.testing([*blend, *others, leaf])
        return seconds < self.left() and with_test < self.scheduler.left()

    def can_judge(self, blend: Tree) -> bool:
        return self._judging([blend]) < self.left()

    def can_test(self, blend: Tree) -> bool:
        """In the place of the best one."""
        return self.testing([blend, *self.leading()[1]]) < self.scheduler.left()

    def testing(self, formulas: Sequence[Tree]) -> float:
        """Seconds, with a margin."""
        growth = self.test_size[0] / max(1, self.paces.size.pairs)
        return MARGIN * self.paces.seconds([*dict.fromkeys(formulas)], self.test_size[1], growth)

    def _reserve(self) -> float:
        formulas = [each for part in self.leading() for each in part]
        return self.testing(formulas) + self._judging(formulas) + _WRITING

    def _judging(self, formulas: Sequence[Tree]) -> float:
        """A signal names its list, and is then scored on the shortlist."""
        return 2 * self.judged_users * sum(self.paces.of(x).user for x in signals_in(*formulas))
