"""Insertion, deletion and replacement (section 3.2.2 of the paper).

Each makes one attempt at a random place, and gives None where that place has no legal change.
"""

from collections.abc import Callable, Sequence

import numpy as np

from smgjax.metrics.language import Language
from smgjax.metrics.sampling import node, pick, random_filler
from smgjax.metrics.tree import Operator, Tree

Mutation = Callable[[np.random.Generator, Language, Tree], Tree | None]

_ATTEMPTS = 50


def insert(rng: np.random.Generator, language: Language, tree: Tree) -> Tree | None:
    """Puts an operator between a node and its parent."""
    path, below = pick(rng, list(tree.walk()))
    options = [each for each in language.functions(below.kind) if below.kind in each.inputs]
    if not options:
        return None
    return tree.graft(path, _adopt(rng, language, pick(rng, options), [below]))


def delete(rng: np.random.Generator, language: Language, tree: Tree) -> Tree | None:
    """Removes an operator, and moves one of its children up."""
    path, target = pick(rng, list(tree.walk()))
    heirs = [child for child in target.children if child.kind is target.kind]
    return tree.graft(path, pick(rng, heirs)) if heirs else None


def replace(rng: np.random.Generator, language: Language, tree: Tree) -> Tree | None:
    """Swaps an operator for another, adding or dropping a child if the arity changes."""
    path, target = pick(rng, list(tree.walk()))
    kinds = {child.kind for child in target.children}
    options = [
        each
        for each in language.functions(target.kind)
        if kinds & set(each.inputs) and (each is not target.operator or each.constant)
    ]
    if not options:
        return None
    return tree.graft(path, _adopt(rng, language, pick(rng, options), target.children))


PAPER_MUTATIONS: tuple[Mutation, ...] = (insert, delete, replace)


def mutate(
    rng: np.random.Generator,
    language: Language,
    tree: Tree,
    mutations: Sequence[Mutation] = PAPER_MUTATIONS,
) -> Tree:
    """One change, of a kind drawn uniformly among those that can give another legal formula."""
    for index in rng.permutation(len(mutations)):
        for _ in range(_ATTEMPTS):
            child = mutations[index](rng, language, tree)
            if child is not None and child != tree and language.admits(child):
                return child
    return tree


def _adopt(
    rng: np.random.Generator, language: Language, operator: Operator, orphans: Sequence[Tree]
) -> Tree:
    """The operator over as many of the orphans as fit, with leaves in the places left over."""
    if tuple(orphan.kind for orphan in orphans) == operator.inputs:
        return node(rng, operator, orphans)
    waiting = [orphans[index] for index in rng.permutation(len(orphans))]
    children: dict[int, Tree] = {}
    for place in rng.permutation(len(operator.inputs)).tolist():
        kind = operator.inputs[place]
        match = next((index for index, each in enumerate(waiting) if each.kind is kind), None)
        children[place] = (
            random_filler(rng, language, kind) if match is None else waiting.pop(match)
        )
    return node(rng, operator, [children[place] for place in sorted(children)])
