"""Is it the fitness that keeps AutoSMG from the dot product? All is on validation.

The paper's evolution, in the paper's language, gets the race's fitness. Its best distinct formulas
then converge under the paper's recipe, and the best of those again with fresh seeds, since a pick
among many is lucky.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from experiments.racing.arena import AT_ONCE, Arena
from smgjax.metrics import equivalence
from smgjax.metrics.scaling import DOT
from smgjax.ranking.measures import judged_users
from smgjax.research import Tree, to_text
from smgjax.searching import loop
from smgjax.searching.contracts import best_first
from smgjax.searching.halving import Raced, round_epochs
from smgjax.searching.methods import build_method
from smgjax.training.jobs import Trial, fit_all
from smgjax.verdict import finals
from smgjax.verdict.intervals import estimate

CONVERGED, CONFIRMED, FRESH_SEEDS = 100, 5, (1, 2, 3)


def measure(arena: Arena, **search: Any) -> dict[str, Any]:
    """`search` may lower the paper's population and generations."""
    study = arena.study(method="es", recipe="fast", **search)
    setup, config = study.search_setup, study.config
    fit, epochs = arena.fit(setup=setup), round_epochs(setup.recipe, None, config.rounds)
    raced = Raced(fit, study.seed, epochs, AT_ONCE)
    generations = loop.generations(build_method(study, fit)._replace(fitness=raced), study.seed)
    run = itertools.islice(generations, (config.generations or 0) + 1)
    trials = [trial for generation in run for trial in generation.trials]
    (dot,) = raced.assess(raced.init(), [setup.candidate(DOT)])[1]
    fittest = {each.tree: each.fitness for each in best_first(trials)}
    kinds = list(distinct(study.probe, fittest))
    fitness = {tree: fittest[tree] for tree in kinds[:CONVERGED]}
    found = [*dict.fromkeys([DOT, *fitness])]
    converged = {x.tree: x.fitness or 0.0 for x in _converged(arena, found, [study.seed])}
    leaders = sorted(found[1:], key=converged.__getitem__, reverse=True)[:CONFIRMED]
    users = len(judged_users(study.development.held_out))
    fresh = _converged(arena, [DOT, *leaders], FRESH_SEEDS)
    of_dot, *others = np.split(finals.per_user(fresh, users), 1 + len(leaders))
    return {
        "population": config.population,
        "generations": config.generations,
        "trained": sum(each.trained for each in trials),
        "distinct": len(kinds),
        "dot": {"fitness": dot.fitness, "converged": converged[DOT], "fresh": float(of_dot.mean())},
        "formulas": [
            {
                "metric": to_text(tree),
                "fitness": own,
                "converged": converged[tree],
            }
            for tree, own in fitness.items()
        ],
        "confirmed": [
            {"metric": to_text(tree), "fresh": float(own.mean()), "lead": estimate(own - of_dot)}
            for tree, own in zip(leaders, others, strict=True)
        ],
    }


def distinct(probe: equivalence.Probe, trees: Iterable[Tree]) -> Iterator[Tree]:
    """The first of all that differ only by a positive factor and a term of the user alone.

    The paper's equivalence check counts those as new, so they crowd its best formulas.
    """
    known: equivalence.Known = ()
    for tree in trees:
        own = equivalence.signature(equivalence.centred(probe(tree).scores))
        if own and equivalence.find_twin(known, own, length_tolerance=math.inf) is None:
            known = equivalence.remember(known, own, tree)
            yield tree


def _converged(arena: Arena, trees: Sequence[Tree], seeds: Sequence[int]) -> list[Trial]:
    setup = arena.study(method="es").search_setup
    jobs = [setup.full_job(setup.candidate(tree), seed) for tree in trees for seed in seeds]
    kept = [dataclasses.replace(each, keep=frozenset({"per_user"})) for each in jobs]
    return fit_all(arena.fit(setup=setup), kept)
