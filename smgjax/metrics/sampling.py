"""Random formulas (section 3.2.1 of the paper)."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import TypeVar

import numpy as np

from smgjax.errors import SmgjaxError
from smgjax.metrics import operators as op
from smgjax.metrics.language import Language
from smgjax.metrics.tree import MAX_NODES, Kind, Operator, Tree, two_digits

T = TypeVar("T")

_ATTEMPTS = 1000


class _TooLargeError(Exception):
    pass


def pick(rng: np.random.Generator, options: Sequence[T]) -> T:
    return options[int(rng.integers(len(options)))]


def random_constant(rng: np.random.Generator) -> float:
    """Log-uniform between 0.1 and 10, to two digits."""
    return two_digits(10 ** rng.uniform(-1, 1))


def node(rng: np.random.Generator, operator: Operator, children: Sequence[Tree] = ()) -> Tree:
    """A node, with a random constant if its operator takes one."""
    return Tree(operator, tuple(children), random_constant(rng) if operator.constant else None)


def random_tree(rng: np.random.Generator, language: Language, levels: int = 2) -> Tree:
    """A formula with that many levels of operators above every leaf."""

    def grow(kind: Kind, levels: int, leaves: Iterator[Operator]) -> Tree:
        if levels <= 0 or not language.functions(kind):
            return _leaf(rng, language, kind, leaves)
        if next(operations) > min(language.max_operations, MAX_NODES):
            raise _TooLargeError
        operator = pick(rng, language.functions(kind))
        return node(rng, operator, [grow(each, levels - 1, leaves) for each in operator.inputs])

    for _ in range(_ATTEMPTS):
        operations = itertools.count(1)
        with contextlib.suppress(_TooLargeError):
            if language.admits(tree := grow(Kind.SCALAR, levels, _vector_leaves(rng, language))):
                return tree
    raise SmgjaxError(
        f"Formulas of {levels} levels do not fit in {language.max_operations} operations. "
        "Lower --levels or raise --max_operations."
    )


def random_tree_of_any_size(rng: np.random.Generator, language: Language) -> Tree:
    """A formula whose number of operations is uniform up to the language's limit."""

    def grow(kind: Kind, operations: int, leaves: Iterator[Operator]) -> Tree:
        if operations == 0 or not language.functions(kind):
            return _leaf(rng, language, kind, leaves)
        operator = pick(rng, language.functions(kind))
        first = int(rng.integers(operations)) if len(operator.inputs) == 2 else operations - 1
        shares = zip(operator.inputs, (first, operations - 1 - first), strict=False)
        return node(rng, operator, [grow(each, share, leaves) for each, share in shares])

    most = min(language.max_operations, (MAX_NODES - 1) // 2)
    for attempt in range(10 * _ATTEMPTS):
        if attempt % _ATTEMPTS == 0:  # In a small language, a size may have no formula.
            operations = int(rng.integers(1, most + 1))
        if language.admits(tree := grow(Kind.SCALAR, operations, _vector_leaves(rng, language))):
            return tree
    raise SmgjaxError(f"Found no formula of u and v in {most} operations. Raise --max_operations.")


def _leaf(
    rng: np.random.Generator, language: Language, kind: Kind, vectors: Iterator[Operator]
) -> Tree:
    if kind is Kind.VECTOR:
        return next(vectors)()
    return random_filler(rng, language, kind)


def random_filler(rng: np.random.Generator, language: Language, kind: Kind) -> Tree:
    """A leaf of that kind or, in a language that has none, one operator over vector leaves."""
    if leaves := language.leaves(kind):
        return node(rng, pick(rng, leaves))
    operator = pick(rng, [each for each in language.functions(kind) if kind not in each.inputs])
    return node(rng, operator, [random_filler(rng, language, each) for each in operator.inputs])


def _vector_leaves(rng: np.random.Generator, language: Language) -> Iterator[Operator]:
    """Leaves drawn without replacement, and put back once `u` and `v` have both been drawn."""
    while True:
        pool = language.leaves(Kind.VECTOR)
        while op.U in pool or op.V in pool:
            yield pool.pop(rng.integers(len(pool)))
