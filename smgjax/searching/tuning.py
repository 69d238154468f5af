"""One tuner for every candidate: a pattern search over its settings, on validation.

Each round trains the untried neighbours of the best point so far, so there is no edge of a grid to
stop at. Every loss gets a round and the best two another; then the best loss climbs alone, and at
the top it looks once more, at half steps. A formula's axes are its scale, the L2 strength and the
rate and, on queries, its numbers. A signal's are its own settings.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from smgjax.metrics import operators as op
from smgjax.metrics.equivalence import Probe
from smgjax.metrics.scaling import split_scale, spread, with_spread
from smgjax.metrics.tree import Tree
from smgjax.searching.contracts import last_state
from smgjax.training.jobs import Candidate, Fit, Job, Trial
from smgjax.training.search_space import (
    NUMBER_STEP,
    STEPS,
    SearchSpace,
    moved,
    with_a_number_moved,
)
from smgjax.training.setup import Setup

ROUNDS = 10
"""The most rounds after the starts."""

_LOSSES_IN_ROUND = (3, 2)
_HINGE_SPREAD = 0.5


class Climb(NamedTuple):
    """One metric's tuning. It has finished when no point is `waiting`."""

    tried: Mapping[Candidate, Trial] = {}
    waiting: tuple[Candidate, ...] = ()
    rounds: int = 0

    @property
    def ranked(self) -> list[Trial]:
        return sorted(self.tried.values(), key=lambda t: (t.status != "ok", -(t.fitness or 0)))

    @property
    def best(self) -> Trial:
        if not self.tried:
            return Trial(self.waiting[0], "unfinished", trainings=0)
        return dataclasses.replace(self.ranked[0], trainings=len(self.tried))

    @property
    def best_of_each_loss(self) -> list[Candidate]:
        found: dict[str, Candidate] = {}
        for trial in self.ranked:
            found.setdefault(trial.candidate.loss, trial.candidate)
        return list(found.values())


Climbs = Mapping[Tree, Climb]


@dataclasses.dataclass(frozen=True)
class Tuning:
    """Metrics climb in step, so that a deadline cuts them alike.

    Attributes:
        baseline: Until its tuning has finished, no other metric gets more trainings than it has.
    """

    setup: Setup
    space: SearchSpace
    probe: Probe
    seed: int
    baseline: Tree | None = None

    def init(self) -> Climbs:
        return {}

    def enter(self, state: Climbs, metric: Tree, hints: Sequence[Candidate] = ()) -> Climbs:
        """Starts from the settings of each hint, and from the recipe's under any other loss.

        The formula keeps its sign, and is scaled to spread its scores as the hint, or the dot
        product, does. Hints stand in for the first rounds, which compare the losses.
        """

        def at(wanted: float) -> Tree:
            return metric if op.is_named(metric) else with_spread(self.probe, metric, wanted)

        points = [
            dataclasses.replace(hint, metric=at(spread(self.probe, hint.metric))) for hint in hints
        ]
        for loss in (x for x in self.space.losses if x not in {hint.loss for hint in hints}):
            usual = self.setup.candidate(at(_HINGE_SPREAD if loss == "hinge" else 1))
            points.append(usual if usual.signal else dataclasses.replace(usual, loss=loss))
        climb = state.get(metric, Climb(rounds=len(_LOSSES_IN_ROUND) * bool(hints)))
        if not (new := self._untried(points, [*climb.tried, *climb.waiting])):
            return state
        rounds = min(climb.rounds, ROUNDS // 2)
        return {**state, metric: Climb(climb.tried, (*new, *climb.waiting), rounds)}

    def ask(self, state: Climbs) -> list[Job]:
        own = None if self.baseline is None else state.get(self.baseline)
        most = len(own.tried) if own and own.waiting else None
        others = sorted(
            (climb for climb in state.values() if climb is not own),
            key=lambda climb: -(climb.best.fitness or 0) if climb.tried else -math.inf,
        )
        queues = [own.waiting if own else ()] + [
            each.waiting if most is None else each.waiting[: max(0, most - len(each.tried))]
            for each in others
        ]
        in_turn = itertools.chain.from_iterable(itertools.zip_longest(*queues))
        return [self.setup.full_job(each, self.seed) for each in dict.fromkeys(in_turn) if each]

    def tell(self, state: Climbs, trials: Sequence[Trial]) -> Climbs:
        done = {trial.candidate: trial for trial in trials if trial.status != "unfinished"}
        return {metric: self._after(climb, done) for metric, climb in state.items()}

    def _after(self, climb: Climb, done: Mapping[Candidate, Trial]) -> Climb:
        if not (found := {point: done[point] for point in climb.waiting if point in done}):
            return climb
        waiting = tuple(point for point in climb.waiting if point not in done)
        climb = Climb({**climb.tried, **found}, waiting, climb.rounds)
        if waiting or climb.rounds >= ROUNDS or climb.best.status == "rejected":
            return climb
        return Climb(climb.tried, self._next_round(climb), climb.rounds + 1)

    def _next_round(self, climb: Climb) -> tuple[Candidate, ...]:
        centres = climb.best_of_each_loss
        signal, named = centres[0].signal, op.is_named(centres[0].metric)
        axes = [axis for axis in self.space.axes if not signal and (axis != "scale" or not named)]

        def around(count: int, steps: float, *, with_rate: bool = False) -> tuple[Candidate, ...]:
            moves = itertools.product(centres[:count], axes, (-steps, steps))
            points = [moved(*move) for move in moves if with_rate or move[1] != "rate"]
            if signal or self.space.numbers:
                for centre, step in itertools.product(centres[:count], (-steps, steps)):
                    points += with_a_number_moved(centre, step)
            return self._untried(points, climb.tried)

        early = climb.rounds < len(_LOSSES_IN_ROUND) and around(_LOSSES_IN_ROUND[climb.rounds], 1)
        return early or around(1, 1, with_rate=True) or around(1, 0.5)

    def _untried(
        self, points: Sequence[Candidate], tried: Iterable[Candidate]
    ) -> tuple[Candidate, ...]:
        new: list[Candidate] = []
        for point in map(self.setup.settled, points):
            if not any(_near(point, other) for other in (*tried, *new)):
                new.append(point)
        return tuple(new)


def tune(
    tuning: Tuning, fit: Fit, metrics: Sequence[Tree], hints: Sequence[Candidate] = ()
) -> list[Trial]:
    """Each metric's best trial, with no deadline."""
    state = tuning.init()
    for metric in metrics:
        state = tuning.enter(state, metric, hints)
    state = last_state(tuning, state, fit)
    return [state[metric].best for metric in metrics]


def _near(a: Candidate, b: Candidate) -> bool:
    """Whether they are within a quarter of a step on every axis."""

    def values(point: Candidate) -> list[tuple[float, float]]:
        scale, shape = split_scale(point.metric)
        numbers = [node.constant or 0.0 for _, node in shape.walk()] + [
            x for _, x in point.settings
        ]
        axes = [(scale, STEPS["scale"]), (point.l2, STEPS["l2"]), (point.rate, STEPS["rate"])]
        return axes + [(number, NUMBER_STEP) for number in numbers]

    return a.loss == b.loss and all(
        math.isclose(x, y, rel_tol=1 - step**-0.25)
        for (x, step), (y, _) in zip(values(a), values(b), strict=True)
    )
