"""Writing what a formula has learned into the formula, so that its text is the whole of it."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from smgjax.metrics import operators as op
from smgjax.metrics.simplifying import frozen
from smgjax.metrics.tracing import FormulaParams, with_learned_values
from smgjax.metrics.tree import LARGEST_CONSTANT, Tree


def with_trained_numbers(tree: Tree, params: FormulaParams, *, weights: bool) -> Tree:
    """The formula with a plain number, to four digits, for each `learned` constant.

    Args:
        weights: Whether `weights` is written out too. That suits vectors that were given. Trained
            vectors have other axes in each training, so there it is trained along with them.
    """
    params = FormulaParams(*map(_writable, params))
    tree = frozen(with_learned_values(tree, params))
    if not weights or tree.written_weights:
        return tree
    return with_weights(tree, [float(f"{each:.4g}") for each in params.weights.tolist()])


def with_weights(tree: Tree, values: Sequence[float] | None) -> Tree:
    """The formula with those numbers for `weights` or, given None, with `weights` to be trained."""
    if tree.operator is op.WEIGHTS:
        return Tree(op.WEIGHTS, values=None if values is None else tuple(values))
    children = tuple(with_weights(child, values) for child in tree.children)
    return dataclasses.replace(tree, children=children)


def _writable(values: Any) -> Any:
    """A number that has run away may still give finite scores, as under `tanh`."""
    return np.nan_to_num(np.asarray(values)).clip(-LARGEST_CONSTANT / 2, LARGEST_CONSTANT / 2)
