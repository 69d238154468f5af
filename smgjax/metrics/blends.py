"""Blends: formulas over signals, which are computed on a shortlist and train no encoder."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from smgjax.metrics import operators as op
from smgjax.metrics.tree import Depends, Kind, Tree

METRIC = "metric"
"""The setting of a signal that holds the formula of its vectors, as in `wals(cos(u, v))`."""

NAME = "name"
"""The setting that says which of the user's models or runs a signal reads."""


class Term(NamedTuple):
    """A part of a sum."""

    weight: float
    tree: Tree


def is_blend(tree: Tree) -> bool:
    """A baseline's bare name, such as `ease`, is not one."""
    nodes = (node.operator for _, node in tree.walk())
    return not op.is_named(tree) and any(x.is_signal or x in op.BLEND_OPERATORS for x in nodes)


def is_of_vectors(tree: Tree) -> bool:
    """Whether it reads nothing but `u`, `v`, `ones` and numbers."""
    allowed = op.U, op.V, op.ONES, op.NUMBER
    nodes = [node for _, node in tree.walk()]
    by_pair = all(x.operator not in op.OVER_THE_SHORTLIST for x in nodes)
    return by_pair and all(x.children or x.operator in allowed for x in nodes)


def with_settings(leaf: Tree, settings: Mapping[str, Any]) -> Tree:
    """The signal with these settings over its own. None takes one out."""
    merged = {**dict(leaf.settings), **settings}
    kept = {name: value for name, value in merged.items() if value is not None}
    plain = {n: x if isinstance(x, str | Tree) else float(x) for n, x in sorted(kept.items())}
    return dataclasses.replace(leaf, settings=tuple(plain.items()))


def with_vectors_of(tree: Tree, source: Tree) -> Tree:
    """The blend, with each score of bare vectors as a leaf of the signal that they are from."""
    if any(child.kind is Kind.VECTOR for child in tree.children):
        return with_settings(source, {METRIC: tree})
    children = tuple(with_vectors_of(child, source) for child in tree.children)
    return dataclasses.replace(tree, children=children)


def signals_in(*trees: Tree) -> list[Tree]:
    """The leaves that score items, each once, from left to right."""
    nodes = (node for tree in trees for _, node in tree.walk())
    return list(dict.fromkeys(x for x in nodes if not x.children and Depends.ITEM in x.depends))


def substituted(tree: Tree, old: Tree, new: Tree) -> Tree:
    if tree == old:
        return new
    children = tuple(substituted(child, old, new) for child in tree.children)
    return dataclasses.replace(tree, children=children)


def label_of(leaf: Tree) -> str:
    """A signal's name with that of any model that it reads, whatever its other settings."""
    model = dict(leaf.settings).get(NAME)
    return leaf.operator.name + f" of {model}" * isinstance(model, str)


def terms_of(tree: Tree) -> list[Term]:
    """Any formula as a weighted sum."""

    def split(node: Tree, weight: float) -> Iterator[Term]:
        if node.operator in (op.PLUS, op.MINUS):
            yield from split(node.children[0], weight)
            yield from split(node.children[1], weight if node.operator is op.PLUS else -weight)
        elif node.operator is op.NEGATE:
            yield from split(node.children[0], -weight)
        elif node.operator is op.TIMES and node.children[0].operator is op.NUMBER:
            yield from split(node.children[1], weight * (node.children[0].constant or 0))
        else:
            yield Term(weight, node)

    return list(split(tree, 1.0))


def sum_of(terms: Sequence[Term]) -> Tree:
    def weighted(weight: float, tree: Tree) -> Tree:
        return tree if weight == 1 else op.TIMES(op.NUMBER(constant=weight), tree)

    total = weighted(*terms[0])
    for weight, tree in terms[1:]:
        total = (op.MINUS if weight < 0 else op.PLUS)(total, weighted(abs(weight), tree))
    return total
