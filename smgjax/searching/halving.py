"""Fitness by successive halving: only the leaders of a round are trained on into the next."""

import bisect
import dataclasses
import functools
from collections.abc import Sequence

from smgjax.searching.contracts import Score
from smgjax.searching.fitness import to_score
from smgjax.training.jobs import Candidate, Fit, Job, Outcome, fit_all
from smgjax.training.recipes import Recipe

REDUCTION = 3
"""Each round keeps one in this many."""

_LEAST_RISE = 0.01

Standings = tuple[tuple[float, ...], ...]
"""For each round, every fitness that it has seen, in ascending order."""


def round_epochs(recipe: Recipe, first: int | None, rounds: int) -> tuple[int, ...]:
    lengths = ((first or recipe.first_round) * recipe.growth**number for number in range(rounds))
    return tuple(sorted({min(length, recipe.epochs) for length in lengths}))


@dataclasses.dataclass(frozen=True)
class Halving:
    """A candidate goes on if it is in the best third of all that the round has ever seen.

    It stops sooner if a round gains it under 1%. Its fitness is the best of its rounds, as early
    stopping would have it. `at_once` bounds how many training states are held in memory.

    The first round runs at twice the rate, so that formulas that start slowly show their worth.
    """

    fit: Fit
    seed: int
    epochs: tuple[int, ...]
    at_once: int = 32

    def init(self) -> Standings:
        return ((),) * len(self.epochs)

    def assess(
        self, state: Standings, candidates: Sequence[Candidate]
    ) -> tuple[Standings, list[Score]]:
        scores: list[Score] = []
        for first in range(0, len(candidates), self.at_once):
            state, more = self._race(state, candidates[first : first + self.at_once])
            scores += more
        return state, scores

    def findings(self, state: Standings) -> None:
        return None

    def _race(
        self, state: Standings, candidates: Sequence[Candidate]
    ) -> tuple[Standings, list[Score]]:
        standings, scores = list(state), dict[int, Score]()
        running: dict[int, Outcome | None] = dict.fromkeys(range(len(candidates)))
        for number, epochs in enumerate(self.epochs):
            job = functools.partial(Job, keep=frozenset({"state"}), rush=self.epochs[0])
            jobs = [
                job(candidates[index], self.seed, epochs, start=start)
                for index, start in running.items()
            ]
            outcomes = dict(zip(running, fit_all(self.fit, jobs), strict=True))
            reached, settled = {}, set()
            for index, outcome in outcomes.items():
                if index in scores and not _still_rising(scores[index], outcome):
                    settled.add(index)
                scores[index] = _best_of(scores.get(index), to_score(outcome))
                if (fitness := scores[index].fitness) is not None:
                    reached[index] = fitness
            seen = standings[number] = tuple(sorted([*standings[number], *reached.values()]))
            running = {
                index: outcomes[index]
                for index, fitness in reached.items()
                if index not in settled
                and REDUCTION * (len(seen) - 1 - bisect.bisect_left(seen, fitness)) < len(seen)
            }
        return tuple(standings), [scores[index] for index in range(len(candidates))]


def _still_rising(earlier: Score, latest: Outcome) -> bool:
    return (latest.fitness or 0) > (1 + _LEAST_RISE) * (earlier.fitness or 0)


def _best_of(earlier: Score | None, latest: Score) -> Score:
    if earlier is None or earlier.fitness is None or latest.fitness is None:
        return latest
    return latest if latest.fitness > earlier.fitness else earlier._replace(epochs=latest.epochs)
