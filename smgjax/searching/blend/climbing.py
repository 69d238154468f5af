"""Tuning a signal: one setting at a time, along its ladder, for as long as that gains."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from smgjax.blending.leaves import Leaf
from smgjax.datasets.holdout import Holdout
from smgjax.metrics.tree import Tree
from smgjax.signals.contract import Size, nearest
from smgjax.signals.histories import RECENCY
from smgjax.signals.times import has_times, share_of_span

LEAST_GAIN, GAIN_FOR_A_DOUBLING = 0.002, 0.004
"""The share by which a step must raise the score, and by which more if it doubles the cost."""

_PASSES = 3
_FREE_WORK = 1e9

Move = dict[str, int]
"""Steps along the ladders of some settings."""


class Climbed(NamedTuple):
    """`finished` is false if a step was left out for lack of time."""

    leaf: Tree
    finished: bool


def climb(
    start: Leaf,
    data: Holdout,
    score: Callable[[Tree], float | None],
    *,
    most_work: float = math.inf,
    thorough: bool = False,
) -> Climbed:
    """Steps that leave the cost as it is come first, then those that change it, then a last pass.

    Args:
        score: Gives None for what there is no time for. It may be asked the same again.
        most_work: No step raises the cost of a fit above this.
        thorough: Whether its first two settings also move at once, along a slanted ridge.
    """
    best, finished, size = start, True, Size.of(data.train)
    if not (names := list(_tunable(start, data))) or (height := score(start.tree)) is None:
        return Climbed(start.tree, finished=not names)

    def doublings(move: Move) -> float:
        """Of the cost. Infinite for a step that is not to be taken."""
        if (tree := _moved(best, move, data)) is None:
            return math.inf
        new, old = Leaf(tree, start.signal).cost(size), best.cost(size)
        if new.fit > max(most_work, old.fit):
            return math.inf
        return math.log2((_FREE_WORK + new.in_all(size)) / (_FREE_WORK + old.in_all(size)))

    def follow(move: Move, *, dear: bool) -> bool:
        nonlocal best, height, finished
        began = best
        while (dearer := doublings(move)) < math.inf and (abs(dearer) > 0.1) == dear:
            tree: Any = _moved(best, move, data)
            finished &= (found := score(tree)) is not None
            least = LEAST_GAIN + GAIN_FOR_A_DOUBLING * max(0, dearer)
            if found is None or found <= height * (1 + least):  # type: ignore[operator]
                break
            best, height = Leaf(tree, start.signal), found
        return best is not began

    def gains(moves: list[Move], *, dear: bool = False) -> bool:
        """Of a move and its opposite, the cheaper is tried first."""
        found = []
        for move in moves:
            both = sorted([move, {name: -steps for name, steps in move.items()}], key=doublings)
            found.append(any(follow(each, dear=dear) for each in both))
        return any(found)

    steps: list[Move] = [{name: 1} for name in names]
    pairs = itertools.pairwise(name for name in names if name in start.signal.settings)
    slanted: list[Move] = [{a: 1, b: 1} for a, b in pairs if thorough][:1]
    for _ in range(_PASSES):
        if not gains(slanted + steps):
            break
    if gains(steps, dear=True):
        gains(slanted + steps)
    return Climbed(best.tree, finished)


def _tunable(leaf: Leaf, data: Holdout) -> Iterator[str]:
    """Those that need no new fit come first."""
    for name, setting in leaf.ladders.items():
        if setting.tuned and (name not in leaf.recency or has_times(data)):
            yield name


def _moved(leaf: Leaf, move: Move, data: Holdout) -> Tree | None:
    settings: dict[str, Any] = {}
    for name, steps in move.items():
        ladder, value = leaf.ladders[name].ladder, leaf.settings[name]
        if name in leaf.recency and not value:  # Without decay, the next rung changes nothing.
            settings[name] = _first_decay(name, data, steps)
            continue
        if value not in ladder:
            return None
        if not 0 <= (place := list(ladder).index(value) + steps) < len(ladder):
            return None
        settings[name] = ladder[place]
    return leaf.changed(**settings)


def _first_decay(name: str, data: Holdout, steps: int) -> float:
    """A mild one for a step up, and a strong one for a step down."""
    if name == "half_life":
        return share_of_span(data, 0.3 if steps > 0 else 0.03)
    lengths = np.diff(data.train.indptr)
    return nearest(RECENCY[name].ladder, lengths[lengths > 0].mean() / (1 if steps > 0 else 8))
