"""Each method as a named combination of a proposer, a fitness function and an equivalence rule."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from smgjax.metrics.equivalence import Probe
from smgjax.metrics.handmade import KNOWN_GOOD
from smgjax.metrics.language import Language
from smgjax.metrics.mutation import mutate
from smgjax.metrics.sampling import random_tree, random_tree_of_any_size
from smgjax.metrics.scaling import DOT, split_scale, with_spread
from smgjax.metrics.separation import is_servable
from smgjax.metrics.tree import Tree
from smgjax.searching import screening
from smgjax.searching.breeding import Breeding, leaders
from smgjax.searching.config import SearchConfig
from smgjax.searching.contracts import Equivalence, Fitness, Method, Proposer, Trial, best_first
from smgjax.searching.evolution import Evolution, RandomSearch
from smgjax.searching.fitness import Trained
from smgjax.searching.halving import REDUCTION, Halving, round_epochs
from smgjax.searching.own import OwnProposer
from smgjax.training.freedom import Freedom
from smgjax.training.jobs import Candidate, Fit, Job
from smgjax.training.recipes import Recipe
from smgjax.training.setup import Setup


@dataclasses.dataclass(frozen=True)
class Kit:
    """What a method is built from. `fit` knows the training and validation pairs only.

    Attributes:
        config: With the method's defaults filled in.
        language: What formulas are drawn from.
        starts: Candidates to try first, before the `known` good formulas.
    """

    config: SearchConfig
    setup: Setup
    fit: Fit
    language: Language
    probe: Probe
    freedom: Freedom
    seed: int
    starts: Sequence[Candidate] = ()
    known: Sequence[Tree] = KNOWN_GOOD

    @property
    def population(self) -> int:
        return self.config.population or 1

    @property
    def children(self) -> int:
        return children(self.config)


def children(config: SearchConfig) -> int:
    return max(1, round((config.mutation_ratio or 1) * (config.population or 1)))


def _evolution(kit: Kit) -> Proposer:
    language, candidate = kit.language, kit.setup.candidate

    def vary(rng: np.random.Generator, parent: Candidate) -> Candidate:
        return candidate(mutate(rng, language, screening.tree_of(parent)))

    def draw(rng: np.random.Generator) -> Candidate:
        return candidate(random_tree(rng, language, kit.config.levels))

    shapes = (split_scale(screening.tree_of(each))[1] for each in kit.starts)
    starts = [candidate(tree) for tree in shapes if language.admits(tree)]
    return Evolution(draw, vary, kit.population, kit.children, starts)


def _random(kit: Kit) -> Proposer:
    def draw(rng: np.random.Generator) -> Candidate:
        return kit.setup.candidate(random_tree_of_any_size(rng, kit.language))

    return RandomSearch(draw, kit.population, kit.children)


def _controller(kit: Kit) -> Proposer:
    from smgjax.searching.reinforce import Reinforce

    sizes = kit.population, kit.children
    return Reinforce(kit.language, kit.setup.candidate, *sizes, kit.seed)


def _breeding(kit: Kit) -> Proposer:
    config, candidate = kit.config, kit.setup.candidate
    known = [
        dataclasses.replace(candidate(with_spread(kit.probe, tree, 1.0)), loss=loss)
        for loss in kit.freedom.losses[:2]
        for tree in kit.known
        if config.known_starts and kit.language.admits(split_scale(tree)[1])
    ]
    return Breeding(
        *(kit.language, kit.probe, kit.freedom, candidate(DOT), config.levels),
        *(kit.population, kit.children, [*kit.starts[: kit.population // 2], *known]),
    )


def _own(kit: Kit) -> Proposer:
    return OwnProposer(kit.config.method, kit.language, kit.setup.candidate, kit.seed)


def _early_stopping(kit: Kit) -> Fitness:
    epochs = kit.config.proxy_epochs or 1
    return Trained(kit.fit, lambda candidate: Job(candidate, kit.seed, epochs))


def _full_training(kit: Kit) -> Fitness:
    return Trained(kit.fit, lambda candidate: kit.setup.full_job(candidate, kit.seed))


def _surrogate(kit: Kit) -> Fitness:
    from smgjax.searching.surrogate import Surrogate

    size, refit = kit.config.surrogate_size or kit.population, kit.config.surrogate_refit
    return Surrogate(_full_training(kit), kit.language, size, refit, kit.seed)


def _halving(kit: Kit) -> Fitness:
    return Halving(kit.fit, kit.seed, _rounds(kit.config, kit.setup.recipe))


def _rounds(config: SearchConfig, recipe: Recipe) -> tuple[int, ...]:
    return round_epochs(recipe, config.proxy_epochs, config.rounds)


def _mec(kit: Kit) -> Equivalence:
    return screening.same_scores(kit.probe) if kit.config.mec else Equivalence()


def _mec_with_gradient(kit: Kit) -> Equivalence:
    return dataclasses.replace(_mec(kit), admit=screening.with_gradient(kit.probe))


def _mec_within_limits(kit: Kit) -> Equivalence:
    reason = f"a formula must read u and v, in at most {kit.language.max_operations} operators"
    return screening.restricted(_mec(kit), kit.language.admits, reason)


def _screen(kit: Kit) -> Equivalence:
    if not kit.config.screen:
        return _mec(kit)
    rule = screening.same_ranking(kit.probe) if kit.config.mec else Equivalence()
    return dataclasses.replace(rule, admit=screening.could_win(kit.probe))


@dataclasses.dataclass(frozen=True)
class Effort:
    """The trainings of a generation, on average for one candidate, for estimates of time."""

    epochs: float = 0.0
    rankings: float = 0.0
    full_trainings: float = 0.0


def _proxy_effort(config: SearchConfig, recipe: Recipe, generation: int) -> Effort:
    return Effort(config.proxy_epochs or 1, 1)


def _surrogate_effort(config: SearchConfig, recipe: Recipe, generation: int) -> Effort:
    population = config.population or 1
    labels = (config.surrogate_size or population) / population
    return Effort(
        full_trainings=config.surrogate_refit / children(config) if generation else labels
    )


def _halving_effort(config: SearchConfig, recipe: Recipe, generation: int) -> Effort:
    # Children are better than their elders, so more than a third of them go on.
    shares = (1.4 / REDUCTION) ** np.arange(len(rounds := _rounds(config, recipe)))
    return Effort(float(shares @ np.diff(rounds, prepend=0)), float(shares.sum()))


_PUBLISHED: dict[str, Any] = {
    "population": 50,
    "generations": 100,
    "mutation_ratio": 0.7,
    "proxy_epochs": 10,
    "mec": True,
    "language": "paper",
}


@dataclasses.dataclass(frozen=True)
class Definition:
    """How a method's three parts are built, and its defaults.

    Attributes:
        published: Whether it follows the paper: in its recipe, in searching on all users, and in
            training its best formulas and the dot product under that recipe at the end.
        ranked: Orders the trials for the choice of finalists.
    """

    proposer: Callable[[Kit], Proposer]
    fitness: Callable[[Kit], Fitness]
    equivalence: Callable[[Kit], Equivalence] = _mec
    defaults: dict[str, Any] = dataclasses.field(default_factory=_PUBLISHED.copy)
    effort: Callable[[SearchConfig, Recipe, int], Effort] = _proxy_effort
    published: bool = True
    ranked: Callable[[Sequence[Trial]], list[Trial]] = best_first

    @property
    def recipe(self) -> str:
        return "paper" if self.published else "fast"

    def build(self, kit: Kit) -> Method:
        rule = self.equivalence(kit)
        if kit.config.servable:
            rule = screening.restricted(rule, is_servable, "a vector index cannot serve it")
        rule = screening.preceded(rule, kit.setup.settled)
        return Method(self.proposer(kit), self.fitness(kit), rule)

    def complete(self, config: SearchConfig) -> SearchConfig:
        unset = {k: value for k, value in self.defaults.items() if getattr(config, k) is None}
        return dataclasses.replace(config, **unset)


METHODS = {
    "race": Definition(
        *(_breeding, _halving, _screen),
        defaults=_PUBLISHED
        | {"population": 24, "generations": 12, "mutation_ratio": 1.0}
        | {"language": "wide", "proxy_epochs": None},
        effort=_halving_effort,
        published=False,
        ranked=lambda trials: leaders(trials, places_each=1),
    ),
    "es": Definition(_evolution, _early_stopping),
    "surrogate": Definition(_evolution, _surrogate, effort=_surrogate_effort),
    "full": Definition(
        *(_evolution, _full_training),
        defaults=_PUBLISHED | {"mec": False},
        effort=lambda config, recipe, generation: Effort(full_trainings=1),
    ),
    "random": Definition(_random, _early_stopping),
    "reinforce": Definition(_controller, _early_stopping, _mec_with_gradient),
}

_OWN = Definition(
    _own,
    _early_stopping,
    _mec_within_limits,
    defaults=_PUBLISHED | {"language": "wide", "mutation_ratio": 1.0},
)


def definition_of(method: Any) -> Definition:
    """Of a method's name, of a user's proposer, or of what a run folder recorded for one."""
    return METHODS.get(method, _OWN) if isinstance(method, str) else _OWN
