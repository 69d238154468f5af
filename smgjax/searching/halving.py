"""Fitness by successive halving: only the leaders of a round are trained on into the next."""

import bisect
import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

from smgjax.searching.contracts import last_state
from smgjax.training.jobs import Candidate, Fit, Job, Trial
from smgjax.training.recipes import Recipe

REDUCTION = 3
"""Each round keeps one in this many."""

_LEAST_RISE = 0.01

Standings = tuple[tuple[float, ...], ...]
"""For each round, every fitness that it has seen, in ascending order."""


def round_epochs(recipe: Recipe, first: int | None, rounds: int) -> tuple[int, ...]:
    lengths = ((first or recipe.first_round) * recipe.growth**number for number in range(rounds))
    return tuple(sorted({min(length, recipe.epochs) for length in lengths}))


class Race(NamedTuple):
    """`running` has the places of those in this round, with the trials that they go on from."""

    standings: Standings
    running: dict[int, Trial | None]
    best: dict[int, Trial]
    round: int = 0


@dataclasses.dataclass(frozen=True)
class Halving:
    """A candidate goes on if it is in the best third of all that the round has ever seen.

    It stops sooner if a round gains it under 1%. Its fitness is the best of its rounds, as early
    stopping would have it. The first round runs at twice the rate, so that formulas that start
    slowly show their worth.
    """

    candidates: Sequence[Candidate]
    seed: int
    epochs: tuple[int, ...]
    standings: Standings

    def init(self) -> Race:
        return Race(self.standings, dict.fromkeys(range(len(self.candidates))), {})

    def ask(self, state: Race) -> list[Job]:
        if state.round == len(self.epochs):
            return []
        job = functools.partial(Job, keep=frozenset({"state"}), boost_epochs=self.epochs[0])
        return [
            job(self.candidates[place], self.seed, self.epochs[state.round], start=start)
            for place, start in state.running.items()
        ]

    def tell(self, state: Race, trials: Sequence[Trial]) -> Race:
        best, reached, rising = dict(state.best), {}, {}
        for place, trial in zip(state.running, trials, strict=True):
            earlier = best.get(place)
            best[place] = dataclasses.replace(_best_of(earlier, trial), state=None)
            if trial.status == "ok":
                reached[place] = best[place].fitness or 0.0
                if earlier is None or _still_rising(earlier, trial):
                    rising[place] = trial
        standings = list(state.standings)
        seen = standings[state.round] = tuple(sorted([*standings[state.round], *reached.values()]))
        running: dict[int, Trial | None] = {
            place: trial
            for place, trial in rising.items()
            if REDUCTION * (len(seen) - 1 - bisect.bisect_left(seen, reached[place])) < len(seen)
        }
        return Race(tuple(standings), running, best, state.round + 1)


@dataclasses.dataclass(frozen=True)
class Raced:
    """The fitness that `Halving` gives. `at_once` bounds the training states held in memory."""

    fit: Fit
    seed: int
    epochs: tuple[int, ...]
    at_once: int = 32

    def init(self) -> Standings:
        return ((),) * len(self.epochs)

    def assess(
        self, state: Standings, candidates: Sequence[Candidate]
    ) -> tuple[Standings, list[Trial]]:
        trials: list[Trial] = []
        for first in range(0, len(candidates), self.at_once):
            halving = Halving(
                candidates[first : first + self.at_once], self.seed, self.epochs, state
            )
            race = last_state(halving, halving.init(), self.fit)
            state, trials = race.standings, [*trials, *race.best.values()]
        return state, trials

    def findings(self, state: Standings) -> None:
        return None


def _still_rising(earlier: Trial, latest: Trial) -> bool:
    return (latest.fitness or 0) > (1 + _LEAST_RISE) * (earlier.fitness or 0)


def _best_of(earlier: Trial | None, latest: Trial) -> Trial:
    if earlier is None or latest.status == "diverged":
        return latest
    if (latest.fitness or 0) > (earlier.fitness or 0):
        return latest
    return dataclasses.replace(earlier, epochs=max(earlier.epochs, latest.epochs))
