"""How well a race's first round, and the paper's ten epochs, foretell a formula's full training."""

import dataclasses
import itertools
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import scipy.stats

from experiments.racing.arena import AT_ONCE, Arena
from smgjax.metrics.equivalence import Known, centred, find_twin, remember, signature
from smgjax.metrics.growth import WIDE_MUTATIONS
from smgjax.metrics.handmade import KNOWN_GOOD
from smgjax.metrics.mutation import mutate
from smgjax.metrics.sampling import pick, random_tree
from smgjax.metrics.scaling import DOT, with_spread
from smgjax.research import Tree, to_text
from smgjax.searching.screening import could_win
from smgjax.training.jobs import Job, fit_all
from smgjax.training.population import make_fit
from smgjax.verdict import finals

GOOD = 0.7
"""A formula counts if it converges to this share of the tuned dot product."""

_AT_A_TIME, _MOST_DRAWN = 12, 10


def formulas(arena: Arena) -> Iterator[Tree]:
    """By turns, a random formula and a hand-made one after some mutations. No two rank alike."""
    rng, language, probe = np.random.default_rng(0), arena.usual.drawn_from, arena.usual.probe
    admit = could_win(probe)
    known: Known = ()
    for number in itertools.count():
        tree = pick(rng, KNOWN_GOOD) if number % 2 else random_tree(rng, language, levels=2)
        for _ in range(rng.integers(1, 4) * (number % 2)):
            tree = mutate(rng, language, tree, WIDE_MUTATIONS)
        candidate = admit(arena.setup.candidate(with_spread(probe, tree, 1.0)))
        if isinstance(candidate, str):
            continue
        own = signature(centred(probe(candidate.metric).scores))
        if own is not None and find_twin(known, own, length_tolerance=1.0) is None:
            known = remember(known, own, candidate)
            yield candidate.metric


def measure(arena: Arena, wanted: int) -> dict[str, Any]:
    """The full trainings have another seed than the proxies, so that they share no noise."""
    dot = arena.tuned(DOT)
    good: dict[Tree, float] = {}
    drawn, source = 0, formulas(arena)
    while len(good) < wanted and drawn < _MOST_DRAWN * wanted:
        candidates = [arena.setup.candidate(next(source)) for _ in range(_AT_A_TIME)]
        for (trial,) in finals.validate(arena.setup, arena.fit(), candidates, seeds=[1]):
            if trial.fitness and trial.fitness >= GOOD * (dot.fitness or 0):
                good[trial.tree] = trial.fitness
        drawn += _AT_A_TIME
    converged = list(good.values())
    proxies = {method: _proxy(arena, method, list(good), converged) for method in ("race", "es")}
    return {
        "tuned_dot": dot.fitness,
        "drawn": drawn,
        "formulas": list(map(to_text, good)),
        "converged": converged,
        "proxies": proxies,
    }


def _proxy(
    arena: Arena, method: str, trees: Sequence[Tree], converged: Sequence[float]
) -> dict[str, Any]:
    study = arena.study(method=method)
    recipe = study.search_setup.recipe
    setup = dataclasses.replace(study.verdict_setup, recipe=recipe)
    epochs = study.config.proxy_epochs or recipe.first_round
    boost_epochs = 0 if study.config.published else epochs
    fit = make_fit(setup, study.development, AT_ONCE)
    fit_all(fit, [Job(setup.candidate(tree), 0, 1) for tree in trees[:2]])  # Compiles.
    began = time.perf_counter()
    trials = fit_all(
        fit, [Job(setup.candidate(tree), 0, epochs, boost_epochs=boost_epochs) for tree in trees]
    )
    seconds, fitness = time.perf_counter() - began, [each.fitness or 0.0 for each in trials]
    return {
        "epochs": epochs,
        "seconds": seconds / len(trees),
        "fitness": fitness,
        "correlation": float(scipy.stats.spearmanr(fitness, converged).statistic),
    }
