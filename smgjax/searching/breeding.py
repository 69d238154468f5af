"""The proposer of a race: evolution over formulas, losses and their settings together."""

import collections
import dataclasses
from collections.abc import Iterable, Sequence

import numpy as np

from smgjax.metrics import operators as op
from smgjax.metrics.equivalence import Probe
from smgjax.metrics.growth import RETRIEVAL_MUTATIONS, WIDE_MUTATIONS
from smgjax.metrics.language import Language
from smgjax.metrics.mutation import PAPER_MUTATIONS, mutate
from smgjax.metrics.sampling import pick, random_tree
from smgjax.metrics.scaling import scaled, split_scale, spread, with_spread
from smgjax.metrics.tree import Tree
from smgjax.searching.contracts import Proposal, best_first
from smgjax.searching.evolution import DRAWS_PER_PLACE, random_proposal
from smgjax.training.jobs import Candidate, Trial
from smgjax.training.search_space import SearchSpace, moved, with_a_number_moved

SIZE_PRICE = 0.0005
"""The share of its fitness that a formula must gain for each further node, or it is a tie."""

_SETTINGS_SHARE, _FRESH_SHARE = 0.4, 0.1
_PLACES_FOR_A_FORMULA = 2
_STEPS = (-1.0, -0.5, 0.5, 1.0)


def merit(fitness: float, tree: Tree) -> float:
    return fitness * (1 - SIZE_PRICE * split_scale(tree)[1].size)


def leaders(trials: Iterable[Trial], places_each: int) -> list[Trial]:
    """Best first by merit, with that many places at most for the settings of one formula."""
    ranked = sorted(best_first(trials), key=lambda t: -merit(t.fitness or 0, t.tree))
    counts = collections.Counter[Tree]()
    kept = []
    for trial in ranked:
        counts[shape := split_scale(trial.tree)[1]] += 1
        if counts[shape] <= places_each:
            kept.append(trial)
    return kept


@dataclasses.dataclass(frozen=True)
class Breeding:
    """A child changes its parent's formula or its settings. The state is the population.

    Parents are the better of two members drawn at random. Children that are turned away are
    drawn again, so a generation's trainings are all spent on new candidates.

    Attributes:
        usual: The settings that a first formula gets.
    """

    language: Language
    probe: Probe
    space: SearchSpace
    usual: Candidate
    levels: int
    population: int
    children: int
    starts: Sequence[Candidate] = ()

    def init(self) -> Sequence[Trial]:
        return ()

    def ask(self, state: Sequence[Trial], rng: np.random.Generator) -> Proposal:
        if not state:
            return random_proposal(self._first, rng, self.population, self.starts)
        draws = range(DRAWS_PER_PLACE * self.children)
        parents = (state[rng.integers(len(state), size=2).min()].candidate for _ in draws)
        return Proposal((self._child(rng, parent) for parent in parents), self.children)

    def tell(self, state: Sequence[Trial], trials: Sequence[Trial]) -> Sequence[Trial]:
        return leaders([*state, *trials], _PLACES_FOR_A_FORMULA)[: self.population]

    def _first(self, rng: np.random.Generator) -> Candidate:
        tree = random_tree(rng, self.language, int(rng.integers(1, self.levels + 1)))
        metric, loss = with_spread(self.probe, tree, 1.0), pick(rng, self.space.losses)
        return dataclasses.replace(self.usual, metric=metric, loss=loss)

    def _child(self, rng: np.random.Generator, parent: Candidate) -> Candidate:
        chance = rng.random()
        if chance < _SETTINGS_SHARE:
            return self._retuned(rng, parent)
        scale, tree = split_scale(parent.metric)
        if chance < _SETTINGS_SHARE + _FRESH_SHARE:
            tree = random_tree(rng, self.language, self.levels)
        else:
            is_wide = op.POWER in self.language.operators
            wide = RETRIEVAL_MUTATIONS if self.space.numbers else WIDE_MUTATIONS
            tree = mutate(rng, self.language, tree, wide if is_wide else PAPER_MUTATIONS)
        wanted = spread(self.probe, parent.metric)
        metric = with_spread(self.probe, scaled(tree, np.sign(scale)), wanted)
        return dataclasses.replace(parent, metric=metric)

    def _retuned(self, rng: np.random.Generator, candidate: Candidate) -> Candidate:
        if rng.random() < 0.2:
            candidate = dataclasses.replace(candidate, loss=pick(rng, self.space.losses))
        for axis in self.space.axes:
            if rng.random() < 0.5:
                candidate = moved(candidate, axis, pick(rng, _STEPS))
        if self.space.numbers:
            return pick(rng, with_a_number_moved(candidate, pick(rng, _STEPS)) or [candidate])
        return candidate
