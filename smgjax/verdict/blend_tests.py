"""Formulas of signals on the test pairs."""

import dataclasses
import time
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from smgjax.blending.scoring import Scoring
from smgjax.metrics.tree import Tree
from smgjax.ranking.full import Ranking
from smgjax.ranking.measures import RUN_DEPTH, Measures, PerUser, ndcg


class Tested(NamedTuple):
    """`seconds` is the time of the ranking."""

    top: Ranking
    per_user: PerUser
    seconds: float

    @property
    def means(self) -> Measures:
        return {name: float(values.mean()) for name, values in self.per_user.items()}

    @property
    def scores(self) -> NDArray[np.float64]:
        """As one seed × users."""
        return np.atleast_2d(ndcg(self.per_user))  # type: ignore[arg-type]


@dataclasses.dataclass(eq=False)
class Tests:
    """Each formula is tested once."""

    scoring: Scoring
    done: dict[Tree, Tested] = dataclasses.field(default_factory=dict)

    def of(self, formula: Tree) -> Tested:
        if formula not in self.done:
            blend = self.scoring.fits.blend(formula)
            depth = RUN_DEPTH if self.scoring.fits.data.by_query else 0
            began, top = time.perf_counter(), self.scoring.top(blend, depth)
            seconds = time.perf_counter() - began
            self.done[formula] = Tested(top, self.scoring.measures(top.items), seconds)
        return self.done[formula]
