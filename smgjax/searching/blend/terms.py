"""How a sum of terms is varied: by the paper's mutations within a term, and by whole terms."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from smgjax.metrics import operators as op
from smgjax.metrics.blends import Term, signals_in, substituted
from smgjax.metrics.language import Language
from smgjax.metrics.mutation import mutate
from smgjax.metrics.sampling import pick
from smgjax.metrics.tree import Depends, Kind, Operator, Tree

MOST_TERMS = 8

Sum = tuple[Term, ...]

_SQUASHES = (op.ASINH, op.TANH, op.SOFTPLUS, op.SQUARE)
_ANY = Operator("any", (), Kind.SCALAR)
"""Stands for a leaf that a mutation has added, until one is drawn for it."""


@dataclasses.dataclass(frozen=True)
class TermLanguage(Language):
    """A term is one factor or two, and a factor is `history` or a signal, squashed at most once.

    A signal, or its root, is standardised first, since its scale drifts between fits.
    """

    def __post_init__(self) -> None:
        pass

    @classmethod
    def of(cls, own: Sequence[Operator]) -> "TermLanguage":
        scalar = (x for x in own if x.inputs and {*x.inputs, x.output} == {Kind.SCALAR})
        return cls((_ANY, op.Z, op.SQRT, op.TIMES, *_SQUASHES, *scalar))

    def admits(self, tree: Tree) -> bool:
        parts = tree.children if len(tree.children) == 2 else (tree,)
        factors = (op.HISTORY() if each.operator is _ANY else each for each in parts)
        return Depends.ITEM in tree.depends and all(map(_is_factor, factors))


def _is_factor(tree: Tree, squashes: int = 1) -> bool:
    if len(tree.children) != 1:
        return tree.operator is op.HISTORY
    (inner,) = tree.children
    if tree.operator is op.Z:
        inner = inner.children[0] if inner.operator is op.SQRT else inner
        return not inner.children and Depends.ITEM in inner.depends
    return squashes > 0 and tree.operator is not op.SQRT and _is_factor(inner, squashes - 1)


def is_plain(term: Tree) -> bool:
    """Whether it is one of `plain_terms`."""
    return term in plain_terms(signals_in(term)[:1])


def canonical(terms: Sequence[Term]) -> Sum:
    """Each term once, and in one order, so that equal sums are known as such."""
    weights: dict[Tree, float] = {}
    for weight, tree in terms:
        tree = _ordered(tree)
        weights[tree] = weights.get(tree, 0.0) + weight
    return tuple(Term(weights[tree], tree) for tree in sorted(weights, key=str))


def _ordered(tree: Tree) -> Tree:
    children = tuple(map(_ordered, tree.children))
    children = tuple(sorted(children, key=str)) if tree.operator is op.TIMES else children
    return tree if children == tree.children else dataclasses.replace(tree, children=children)


def plain_terms(signals: Sequence[Tree]) -> list[Tree]:
    return [term for each in signals for term in (op.Z(each), op.ASINH(op.Z(each)))]


def one_step_from(parent: Sum, signals: Sequence[Tree]) -> Iterator[Sum]:
    """With a plain term more, or with a term fewer."""
    if len(parent) < MOST_TERMS:
        yield from ((*parent, Term(0.0, term)) for term in plain_terms(signals))
    for place in range(len(parent)) if len(parent) > 1 else ():
        yield parent[:place] + parent[place + 1 :]


def varied(
    rng: np.random.Generator, language: Language, parent: Sum, signals: Sequence[Tree]
) -> Sum:
    """A new term is added beside the one that it came from, or else takes its place."""
    place = int(rng.integers(len(parent)))
    weight, old = parent[place]
    own = signals_in(*(term.tree for term in parent))

    def factor() -> Tree:
        plain = pick(rng, plain_terms(own if rng.random() < 0.6 else signals))
        return op.HISTORY() if rng.random() < 0.3 else plain

    chance = rng.random()
    if chance < 0.2:
        new, weight = pick(rng, plain_terms(signals)), 0.0
    elif chance < 0.4:
        new = substituted(old, pick(rng, signals_in(old)), pick(rng, signals))
    elif chance < 0.55:
        new, weight = op.TIMES(factor(), old), 0.0
    else:
        new = substituted(mutate(rng, language, old), _ANY(), factor())
    if not language.admits(new):
        return parent
    if len(parent) < MOST_TERMS and rng.random() < 0.5:
        return (*parent, Term(0.0, new))
    return (*parent[:place], Term(weight / 2, new), *parent[place + 1 :])
