"""The proposer and the fitness function that evolve blends on the search loop."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from smgjax.blending.table import Assessed
from smgjax.metrics import operators as op
from smgjax.metrics.blends import METRIC, Term, signals_in, sum_of, terms_of
from smgjax.metrics.language import Language
from smgjax.metrics.tree import Tree, two_digits
from smgjax.searching.blend.terms import (
    Sum,
    canonical,
    is_plain,
    one_step_from,
    plain_terms,
    varied,
)
from smgjax.searching.contracts import Proposal
from smgjax.searching.evolution import DRAWS_PER_PLACE
from smgjax.training.jobs import Candidate, Trial

NODE_PRICE, SHAPE_PRICE = 0.0005, 0.0015
"""A formula's score is lowered by the first share for each node of its terms and for each signal,
and by the second for each term that is not plain."""

LEAST_EVIDENCE = 3.0
"""How many standard errors from 0 each weight of a sum must be."""

_RISING = (op.Z, op.ASINH, op.TANH, op.SOFTPLUS, op.SQRT)


class Member(NamedTuple):
    """A sum with its fitted weights. `merit` is its smooth NDCG, less its prices."""

    terms: Sum
    ndcg: float
    merit: float
    weak: tuple[int, ...] = ()

    @property
    def formula(self) -> Tree:
        """The weightiest term first, with a weight of 1 or −1, and the rest to two digits."""
        terms = sorted(self.terms, key=lambda term: (term.weight < 0, -abs(term.weight)))
        unit = abs(terms[0].weight) or 1
        return sum_of([Term(two_digits(weight / unit), tree) for weight, tree in terms])

    @property
    def is_a_signal(self) -> bool:
        """Whether it ranks as one signal does, which then competes in that plainer form."""
        (weight, tree), *others = self.terms
        while len(tree.children) == 1 and tree.operator in _RISING:
            (tree,) = tree.children
        return not others and weight > 0 and not tree.children and METRIC not in dict(tree.settings)

    @property
    def signals(self) -> list[Tree]:
        return signals_in(*(term.tree for term in self.terms))


def to_member(terms: Sum, found: Assessed, price: Callable[[Sequence[Tree]], float]) -> Member:
    """`price` is the share that a formula's signals cost it."""
    trees = [term.tree for term in terms]
    signals = signals_in(*trees)
    share = NODE_PRICE * (sum(tree.size for tree in trees) + len(signals)) + price(signals)
    share += SHAPE_PRICE * sum(not is_plain(tree) for tree in trees)
    weak = [
        p for p in np.argsort(np.abs(found.evidence)) if abs(found.evidence[p]) < LEAST_EVIDENCE
    ]
    weighted = tuple(map(Term, found.weights, trees))
    return Member(weighted, found.ndcg, found.smooth * (1 - share), tuple(map(int, weak)))


def to_trial(member: Member) -> Trial:
    """A weak term rejects a sum."""
    note = "a term adds too little to tell from noise" if member.weak else None
    status: Any = "rejected" if note else "ok"
    fitness = None if note else member.ndcg
    return Trial(Candidate(member.formula), status, fitness, note=note, member=member)


def ranked(members: Iterable[Member]) -> list[Member]:
    return sorted((each for each in members if not each.weak), key=lambda each: -each.merit)


def front(members: Iterable[Member]) -> list[Member]:
    """The best first, and then the best of those with fewer terms, and so on."""
    found: list[Member] = []
    for each in ranked(members):
        if not found or len(each.terms) < len(found[-1].terms):
            found.append(each)
    return found


class State(NamedTuple):
    """`pruned` are sums less their weakest term, which are tried next."""

    population: Sequence[Member] = ()
    seen: frozenset[tuple[Tree, ...]] = frozenset()
    pruned: Sequence[Sum] = ()


@dataclasses.dataclass(frozen=True)
class BlendEvolution:
    """Each generation has every one-term step from the leader, and then random children.

    So it does all that forward selection does. The front always stays in the population.
    """

    language: Language
    signals: Sequence[Tree]
    population: int
    children: int
    starts: Sequence[Sum] = ()

    def init(self) -> State:
        return State()

    def ask(self, state: State, rng: np.random.Generator) -> Proposal:
        members, seen = state.population, set(state.seen)

        def unseen(sums: Iterable[Sum]) -> Iterator[Candidate]:
            for terms in map(canonical, sums):
                if (key := _key(terms)) not in seen:
                    seen.add(key)
                    yield Candidate(sum_of(terms))

        if not members:
            singles = ((Term(0.0, term),) for term in plain_terms(self.signals))
            found = list(unseen([*self.starts, *singles]))
            return Proposal(found, len(found))
        steps = list(unseen([*state.pruned, *one_step_from(members[0].terms, self.signals)]))
        draws = range(DRAWS_PER_PLACE * self.children)
        parents = (members[rng.integers(len(members), size=3).min()].terms for _ in draws)
        children = unseen(varied(rng, self.language, each, self.signals) for each in parents)
        return Proposal(itertools.chain(steps, children), len(steps) + self.children)

    def tell(self, state: State, trials: Sequence[Trial]) -> State:
        new: list[Member] = [trial.member for trial in trials if trial.member]
        everyone = ranked([*state.population, *new])
        population = ranked(dict.fromkeys([*everyone[: self.population], *front(everyone)]))
        bar = population[: self.population][-1].merit if population else 0
        hopeful = (x for x in new if x.weak and len(x.terms) > 1 and x.merit > bar * 0.997)
        pruned = [x.terms[: x.weak[0]] + x.terms[x.weak[0] + 1 :] for x in hopeful]
        return State(population, state.seen | {_key(each.terms) for each in new}, pruned)


@dataclasses.dataclass(frozen=True)
class BlendFitness:
    """`members` is None if there was no time."""

    members: Callable[[Sequence[Sum]], Sequence[Member] | None]

    def init(self) -> None:
        return None

    def assess(self, state: None, candidates: Sequence[Candidate]) -> tuple[None, list[Trial]]:
        sums = [tuple(terms_of(each.metric)) for each in candidates]
        if (found := self.members(sums) if sums else []) is None:
            return None, [Trial(each, "unfinished") for each in candidates]
        return None, list(map(to_trial, found))

    def findings(self, state: None) -> None:
        return None


def _key(terms: Sum) -> tuple[Tree, ...]:
    return tuple(term.tree for term in terms)
