"""Cheap fitness functions with known answers, and a way to search with them."""

import collections
import dataclasses
import functools
import itertools
import zlib
from collections.abc import Callable

import numpy as np

from smgjax.metrics import operators as op
from smgjax.metrics.equivalence import signature
from smgjax.metrics.language import PAPER
from smgjax.metrics.mutation import mutate
from smgjax.metrics.sampling import random_tree, random_tree_of_any_size
from smgjax.metrics.tree import Kind, Operator, Tree
from smgjax.searching.contracts import Equivalence, Method
from smgjax.searching.evolution import Evolution, RandomSearch
from smgjax.searching.loop import generations
from smgjax.training.jobs import Candidate, Trial

TARGET = op.COS(op.ADD(op.U(), op.UNIT(op.V())), op.HADAMARD(op.NEG(op.U()), op.V()))

SMALL = dataclasses.replace(PAPER, max_operations=4)

GATE = Operator("gate", (Kind.SCALAR, Kind.VECTOR), Kind.VECTOR, lambda s, a: s[..., None] * a)
"""A user's operator, of a type that no built-in one has."""


def candidate(tree):
    return Candidate(tree, "bpr", 1e-3, 1e-4)


def names(tree):
    return [node.operator.name for _, node in tree.walk()]


@functools.lru_cache(maxsize=16)
def links(tree):
    """The root, and each operator with each of its children."""
    below = [
        (node.operator, place, child.operator)
        for _, node in tree.walk()
        for place, child in enumerate(node.children)
    ]
    return collections.Counter([tree.operator, *below])


def likeness(tree):
    """The share of links in common with the target (Dice's coefficient): 1 for the target."""
    return 2 * (links(tree) & links(TARGET)).total() / (tree.size + TARGET.size)


@dataclasses.dataclass(frozen=True)
class Known:
    """A fitness that is a function of the tree, or None for one that diverges.

    The state is the candidates that it has scored.
    """

    function: Callable[[Tree], float | None]

    def init(self):
        return ()

    def assess(self, state, candidates):
        values = [self.function(each.metric) for each in candidates]
        trials = [
            Trial(each, "diverged" if value is None else "ok", value, 1)
            for each, value in zip(candidates, values, strict=True)
        ]
        return (*state, *candidates), trials

    def findings(self, state):
        return None


def _spelling(candidate):
    seed = zlib.crc32(" ".join(names(candidate.metric)).encode())
    return signature(np.random.default_rng(seed).normal(size=8))


SAME_TOKENS = Equivalence(signature=_spelling)


def evolution(population, children, language=PAPER):
    return Evolution(
        lambda rng: candidate(random_tree(rng, language)),
        lambda rng, parent: candidate(mutate(rng, language, parent.metric)),
        population,
        children,
    )


def random_search(population, children):
    return RandomSearch(
        lambda rng: candidate(random_tree_of_any_size(rng, PAPER)), population, children
    )


def search(proposer, fitness, count, seed=0, rule=SAME_TOKENS, trainings=None):
    """The first `count` generations."""
    method = Method(proposer, fitness, rule)
    return list(itertools.islice(generations(method, seed, trainings), count))


def trials_of(history):
    return [trial for generation in history for trial in generation.trials]
