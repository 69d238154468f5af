"""One tuning for every contender: a climb over the loss, the scale, the L2 strength and the rate.

Each round trains the untried neighbours of the best points so far, so there is no edge of a grid
to stop at. Every loss gets a round and the best two another; then the best loss climbs alone, and
at the top it looks once more, at half steps. On queries, each number in the formula is an axis too.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable, Mapping, Sequence

from smgjax.metrics.equivalence import Probe
from smgjax.metrics.scaling import split_scale, spread, with_spread
from smgjax.metrics.tree import Tree
from smgjax.training.freedom import NUMBER_STEP, STEPS, Freedom, moved, with_a_number_moved
from smgjax.training.jobs import Candidate, Fit, Outcome, fit_all
from smgjax.training.setup import Setup
from smgjax.verdict.finals import Entry

ROUNDS = 10
"""The most rounds after the starts."""

_LOSSES_IN_ROUND = (3, 2)
_HINGE_SPREAD = 0.5

Tried = Mapping[Candidate, Outcome]
GoOn = Callable[[int, int], bool]


def starting_points(
    setup: Setup,
    probe: Probe,
    freedom: Freedom,
    metric: Tree | str,
    hints: Sequence[Candidate] = (),
) -> list[Candidate]:
    """The recipe's settings under each loss, and the settings of each hint.

    The formula keeps its sign, and is scaled to spread its scores as the dot product, or the hint,
    does.
    """

    def at(wanted: float) -> Tree | str:
        return metric if isinstance(metric, str) else with_spread(probe, metric, wanted)

    usual = [
        dataclasses.replace(setup.candidate(at(_HINGE_SPREAD if loss == "hinge" else 1)), loss=loss)
        for loss in freedom.losses
    ]
    hinted = [
        dataclasses.replace(hint, metric=at(spread(probe, hint.metric)))
        for hint in hints
        if isinstance(hint.metric, Tree)
    ]
    return _untried([setup.settled(each) for each in (*usual, *hinted)], {})


def tune(
    setup: Setup,
    fit: Fit,
    freedom: Freedom,
    starts: Sequence[Sequence[Candidate]],
    seed: int,
    go_on: GoOn = lambda number, trainings: number <= ROUNDS,
) -> list[Entry]:
    """The best point on validation, for each list of starts."""
    return climb(setup, fit, freedom, _trained(setup, fit, starts, seed), seed, go_on)


def climb(
    setup: Setup, fit: Fit, freedom: Freedom, tried: Sequence[Tried], seed: int, go_on: GoOn
) -> list[Entry]:
    """The best point on validation, from what each contender has tried.

    The contenders climb in step, so `go_on(round, trainings)` cuts them all short alike.
    """
    for number in itertools.count(1):
        waiting = [next_points(mine, freedom, number, setup.settled) for mine in tried]
        if not any(waiting) or not go_on(number, sum(map(len, waiting))):
            break
        fresh = _trained(setup, fit, waiting, seed)
        tried = [{**mine, **new} for mine, new in zip(tried, fresh, strict=True)]
    best = [_ranked(mine)[0] for mine in tried]
    return [
        Entry(point, [mine[point]], trainings=len(mine), climbing=bool(left))
        for point, mine, left in zip(best, tried, waiting, strict=True)
    ]


def _trained(
    setup: Setup, fit: Fit, points: Sequence[Sequence[Candidate]], seed: int
) -> list[Tried]:
    outcomes = iter(fit_all(fit, [setup.full_job(p, seed) for each in points for p in each]))
    return [{point: next(outcomes) for point in each} for each in points]


def next_points(
    tried: Tried, freedom: Freedom, number: int, settled: Callable[[Candidate], Candidate]
) -> list[Candidate]:
    """What round `number`, counted from 1, trains."""
    best_of_loss: dict[str, Candidate] = {}
    for point in _ranked(tried):
        best_of_loss.setdefault(point.loss, point)
    centres = list(best_of_loss.values())
    axes = [each for each in freedom.axes if each != "scale" or isinstance(centres[0].metric, Tree)]

    def around(count: int, steps: float, with_rate: bool) -> list[Candidate]:
        moves = itertools.product(centres[:count], axes, (-steps, steps))
        points = [moved(*move) for move in moves if with_rate or move[1] != "rate"]
        for centre, step in itertools.product(centres[: count * freedom.numbers], (-steps, steps)):
            points += with_a_number_moved(centre, step)
        return _untried(list(map(settled, points)), tried)

    early = (
        around(_LOSSES_IN_ROUND[number - 1], 1, False) if number <= len(_LOSSES_IN_ROUND) else []
    )
    return early or around(1, 1, True) or around(1, 0.5, False)


def _ranked(tried: Tried) -> list[Candidate]:
    return sorted(
        tried, key=lambda point: (tried[point].status != "ok", -(tried[point].fitness or 0))
    )


def _untried(points: Sequence[Candidate], tried: Tried) -> list[Candidate]:
    new: list[Candidate] = []
    for point in points:
        if not any(_near(point, other) for other in (*tried, *new)):
            new.append(point)
    return new


def _near(a: Candidate, b: Candidate) -> bool:
    """Whether they are within a quarter of a step on every axis."""

    def value(point: Candidate, axis: str) -> float:
        if axis != "scale":
            return getattr(point, axis)
        return split_scale(point.metric)[0] if isinstance(point.metric, Tree) else 1.0

    def numbers(point: Candidate) -> list[float]:
        nodes = split_scale(point.metric)[1].walk() if isinstance(point.metric, Tree) else ()
        return [node.constant or 0.0 for _, node in nodes]

    pairs = [(value(a, axis), value(b, axis), step) for axis, step in STEPS.items()]
    pairs += [(x, y, NUMBER_STEP) for x, y in zip(numbers(a), numbers(b), strict=True)]
    return a.loss == b.loss and all(
        math.isclose(x, y, rel_tol=1 - step**-0.25) for x, y, step in pairs
    )
