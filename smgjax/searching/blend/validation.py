"""All that a blend search asks of the validation pairs, under the scheduler's clock and journal.

A replay takes each answer from the journal, and so fits no signal until something new is asked.
"""

import dataclasses
import time
from collections.abc import Sequence
from typing import Any

from smgjax.blending.scoring import Scoring
from smgjax.blending.table import Assessed, Table
from smgjax.metrics.blends import METRIC, with_settings
from smgjax.metrics.tree import Tree
from smgjax.ranking.measures import Measures
from smgjax.searching.blend.evolution import Member, to_member
from smgjax.searching.blend.terms import Sum
from smgjax.searching.blend.timing import Pace, Paces
from smgjax.searching.scheduler import Scheduler
from smgjax.signals.contract import UnfitError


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
                top = self.scoring.top(self.scoring.fits.blend(formula))
            except UnfitError:
                if sure:
                    raise
                return None
            return {n: float(x.mean()) for n, x in self.scoring.measures(top.items).items()}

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
