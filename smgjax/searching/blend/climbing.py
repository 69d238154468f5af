"""Tuning a signal: one setting at a time, along its ladder, for as long as that gains."""

import itertools
from collections.abc import Callable, Iterator, Mapping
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

Move = Mapping[str, int]
"""Steps along the ladders of some settings."""


class Climbed(NamedTuple):
    """`finished` is false if a step was left out for lack of time."""

    leaf: Tree
    finished: bool


def climb(
    start: Leaf, data: Holdout, score: Callable[[Tree], float | None], *, thorough: bool = False
) -> Climbed:
    """Steps that leave the cost as it is are taken first, then those that change it, in turn.

    Args:
        score: Gives None for what there is no time for. It may be asked the same again.
        thorough: Whether two settings also move at once, which follows a slanted ridge.
    """
    best, finished, size = start, True, Size.of(data.train)
    if (height := score(start.tree)) is None:
        return Climbed(start.tree, False)

    def doublings(tree: Tree) -> float:
        costs = (Leaf(each, start.signal).cost(size).in_all(size) for each in (tree, best.tree))
        return float(-np.diff(np.log2([_FREE_WORK + each for each in costs]))[0])

    def follow(move: Move, *, dear: bool) -> bool:
        nonlocal best, height, finished
        began = best
        while (tree := _moved(best, move, data)) and (abs(dearer := doublings(tree)) > 0.1) == dear:
            finished &= (found := score(tree)) is not None
            least = LEAST_GAIN + GAIN_FOR_A_DOUBLING * max(0, dearer)
            if found is None or found <= height * (1 + least):  # type: ignore[operator]
                break
            best, height = Leaf(tree, start.signal), found
        return best is not began

    def gains(moves: list[Move], *, dear: bool = False) -> bool:
        back = ({name: -steps for name, steps in move.items()} for move in moves)
        both = zip(moves, back, strict=True)
        return sum(follow(up, dear=dear) or follow(down, dear=dear) for up, down in both) > 0

    names = list(_tunable(start, data))
    steps: list[Move] = [{name: 1} for name in names]
    pairs = itertools.pairwise(name for name in names if name in start.signal.settings)
    slanted: list[Move] = [{a: 1, b: 1} for a, b in pairs if thorough]
    for _ in range(_PASSES):
        if not gains(steps + slanted):
            break
    for _ in range(_PASSES):
        if not (gains(steps, dear=True) and gains(steps + slanted)):
            break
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
