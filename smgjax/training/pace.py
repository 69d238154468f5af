"""How long training and ranking take on this machine, from a short trial and the data's sizes."""

import dataclasses
import time
from typing import NamedTuple

from smgjax.metrics import operators as op
from smgjax.training.jobs import Fit, Job, fit_all
from smgjax.training.recipes import Recipe
from smgjax.training.resources import Workload
from smgjax.training.setup import Setup

_TYPICAL = op.DOT(op.UNIT(op.U()), op.ADD(op.PROJECT(op.U(), op.V()), op.V()))
_TYPICAL_FROZEN = op.COS(op.HADAMARD(op.U(), op.WEIGHTS()), op.V())
_JUDGING_ITEMS = 2000
"""Judging a user costs as much as scoring this many more items."""


class Size(NamedTuple):
    """The work in an epoch and in a ranking, in units that are about alike for all data."""

    epoch: float
    ranking: float


def size_of(work: Workload, recipe: Recipe, judged: float) -> Size:
    graph = work.pairs / 2 if work.propagates else work.entries / 2
    step = (work.users + work.items) * (not work.frozen) + graph + 2 * work.rows
    steps = recipe.fixed_steps or -(-work.pairs // recipe.batch_size)
    return Size(
        steps * step * work.dimensions, judged * (work.items + _JUDGING_ITEMS) * work.dimensions
    )


@dataclasses.dataclass(frozen=True)
class Pace:
    """Seconds of wall time for a unit of work while the machine is kept busy, and to compile."""

    epoch: float
    ranking: float
    compilation: float

    def seconds(self, size: Size, epochs: float, rankings: float) -> float:
        return epochs * size.epoch * self.epoch + rankings * size.ranking * self.ranking


def measure_pace(setup: Setup, fit: Fit, size: Size, at_once: int, epochs: int = 4) -> Pace:
    """Times `at_once` candidates with no training, and with a few epochs. Nothing is kept."""
    typical = (
        _TYPICAL_FROZEN if setup.frozen and op.WEIGHTS in setup.language.operators else _TYPICAL
    )

    def timed(length: int) -> float:
        began = time.perf_counter()
        fit_all(fit, [Job(setup.candidate(typical), seed, length) for seed in range(at_once)])
        return time.perf_counter() - began

    timed(0)  # The ranker is compiled once, and the trainer for each loss.
    first, ranking, both = timed(1), timed(0), timed(epochs)
    epoch = max(both - ranking, both / 4) / epochs
    compilation = max(first - ranking - epoch, 0)
    return Pace(epoch / at_once / size.epoch, ranking / at_once / size.ranking, compilation)
