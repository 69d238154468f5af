"""The rounds of a blend search: evolving formulas, and tuning the leader's signals."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence

from smgjax.metrics.blends import Term, signals_in, substituted
from smgjax.metrics.tree import Tree
from smgjax.searching import loop
from smgjax.searching.blend import evolution
from smgjax.searching.blend.climbing import climb
from smgjax.searching.blend.evolution import BlendEvolution, BlendFitness, Member
from smgjax.searching.blend.singles import Singles
from smgjax.searching.blend.study import BlendStudy
from smgjax.searching.blend.terms import canonical
from smgjax.searching.blend.timing import Timetable
from smgjax.searching.blend.validation import Validation
from smgjax.searching.contracts import Equivalence, Method
from smgjax.training.jobs import Trial

_LEAST_GAIN = 0.0005
"""The share by which a generation must raise the leader's merit to count."""
_FIRST_SHORTLIST = 4
"""So many of the best signals name the shortlist, until there is a leader to do it."""
_MOST_ROUNDS = 100


@dataclasses.dataclass(eq=False)
class Rounds:
    """Each method that does work does it within the timetable's present stage.

    Attributes:
        allows: Whether a formula may read a leaf.
        population: The best first. Only what there is time to test is in it.
        leaders: The best of each evolution, the latest last.
    """

    study: BlendStudy
    singles: Singles
    validation: Validation
    timetable: Timetable
    record: Callable[[Sequence[Trial]], None]
    allows: Callable[[Tree], bool]
    population: Sequence[Member] = ()
    leaders: list[Member] = dataclasses.field(default_factory=list)

    def pool(self) -> list[Tree]:
        """The leaves that formulas are made of."""
        study, fits = self.study, self.validation.scoring.fits
        best = [each.leaf for each in self.singles.ranked]
        leading = [leaf for each in evolution.front(self.population) for leaf in each.signals]
        starts = [each for each in study.starts(fits) if each in self.singles.validation.alone]
        leaves = [*leading, *best, *starts, *study.variants(fits, best)]
        return list(filter(self.allows, dict.fromkeys(leaves)))

    def evolve(self, patience: int) -> None:
        """Until so many generations have gained nothing. The leader names the shortlist."""
        study, shortlist, best, waited = self.study, self._shortlist(), 0.0, 0
        signals = [each for each in self.pool() if self._is_scored(shortlist, each)]
        if not signals or (self.population and not {*shortlist} <= {*signals}):
            return
        starts = [*(each.terms for each in self.population), *study.earlier_sums]
        usable = [x for x in starts if {*signals_in(*(term.tree for term in x))} <= {*signals}]
        proposer = BlendEvolution(study.language, signals, *study.sizes, usable)
        fitness = BlendFitness(functools.partial(self.validation.members, shortlist))
        method, state = Method(proposer, fitness, Equivalence()), proposer.init()
        seed = study.seed * _MOST_ROUNDS + len(self.leaders)
        for number, trials, _ in loop.generations(method, seed):
            self.record(trials)
            if not (state := proposer.tell(state, trials)).population:
                return
            waited += 1
            if state.population[0].merit > best * (1 + _LEAST_GAIN):
                best, waited = state.population[0].merit, 0
            if waited >= patience or number >= study.last_generation or self.timetable.left() <= 0:
                break
        in_time = (x for x in state.population if self.timetable.can_test(x.formula))
        if affordable := list(in_time):
            self.population = affordable
            self.leaders.append(affordable[0])

    def tune_leader(self) -> None:
        """Each of its signals, the cheapest first, by what the whole formula then scores."""
        if not self.population:
            return
        leader, shortlist, data = self.population[0], self._shortlist(), self.study.development
        for old in sorted(leader.signals, key=lambda each: self.timetable.paces.price([each])):
            tried: dict[Tree, Member | None] = {}
            score = functools.partial(self._with_leaf, leader, old, shortlist, tried)
            leaf = self.validation.scoring.fits.leaf(old)
            found = climb(leaf, data, score, most_work=self.timetable.most_work)
            leader = tried.get(found.leaf) or leader
            if not found.finished:
                self.singles.half_tuned.add(f"{leaf.signal.name} within the blend")
        if self.timetable.can_test(leader.formula):
            self.population = [leader, *self.population]

    def _with_leaf(
        self,
        leader: Member,
        old: Tree,
        shortlist: Sequence[Tree],
        tried: dict[Tree, Member | None],
        new: Tree,
    ) -> float | None:
        """The leader's merit with one leaf in the place of another."""
        if new not in tried:
            terms = canonical([Term(w, substituted(x, old, new)) for w, x in leader.terms])
            found = self._is_scored(shortlist, new) and self.validation.members(shortlist, [terms])
            tried[new] = found[0] if found else None
            self.record([evolution.to_trial(found[0])] if found else [])
        member = tried[new]
        return member and (0.0 if member.weak and new != old else member.merit)

    def _is_scored(self, shortlist: Sequence[Tree], leaf: Tree) -> bool:
        in_time = self.timetable.can_try(leaf, self.validation.users)
        return in_time and self.validation.scored(shortlist, leaf)

    def _shortlist(self) -> list[Tree]:
        if self.population:
            return self.population[0].signals
        leaves = (each.leaf for each in self.singles.ranked)
        return list(itertools.islice(filter(self.allows, leaves), _FIRST_SHORTLIST))
