"""The paper's evolution (section 3.2), and the random search that it is compared with."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from smgjax.searching.contracts import Proposal, best_first
from smgjax.training.jobs import Candidate, Trial

DRAWS_PER_PLACE = 20
"""How often a proposer may draw for one place before it leaves that place empty."""

Draw = Callable[[np.random.Generator], Candidate]
Vary = Callable[[np.random.Generator, Candidate], Candidate]


@dataclasses.dataclass(frozen=True)
class Evolution:
    """Mutates `children` members picked at random, and keeps the best of old and new.

    The state is the population. Equivalent children are dropped, not drawn again.
    """

    draw: Draw
    vary: Vary
    population: int
    children: int
    starts: Sequence[Candidate] = ()

    def init(self) -> Sequence[Trial]:
        return ()

    def ask(self, state: Sequence[Trial], rng: np.random.Generator) -> Proposal:
        if not state:
            return random_proposal(self.draw, rng, self.population, self.starts)
        parents = np.resize(rng.permutation(len(state)), self.children).tolist()
        return Proposal((self.vary(rng, state[each].candidate) for each in parents), self.children)

    def tell(self, state: Sequence[Trial], trials: Sequence[Trial]) -> Sequence[Trial]:
        return best_first([*state, *trials])[: self.population]


@dataclasses.dataclass(frozen=True)
class RandomSearch:
    """Distinct random candidates, in generations as large as evolution's. It remembers them."""

    draw: Draw
    population: int
    children: int

    def init(self) -> frozenset[Candidate]:
        return frozenset()

    def ask(self, state: frozenset[Candidate], rng: np.random.Generator) -> Proposal:
        draws, wanted = random_proposal(self.draw, rng, self.children if state else self.population)
        return Proposal(_unseen(draws, set(state)), wanted)

    def tell(self, state: frozenset[Candidate], trials: Sequence[Trial]) -> frozenset[Candidate]:
        return state | {trial.candidate for trial in trials}


def _unseen(draws: Iterable[Candidate], seen: set[Candidate]) -> Iterator[Candidate]:
    for candidate in draws:
        if candidate not in seen:
            seen.add(candidate)
            yield candidate


def random_proposal(
    draw: Draw, rng: np.random.Generator, wanted: int, first: Sequence[Candidate] = ()
) -> Proposal:
    draws = (draw(rng) for _ in range(DRAWS_PER_PLACE * wanted))
    return Proposal(itertools.chain(first, draws), wanted)
