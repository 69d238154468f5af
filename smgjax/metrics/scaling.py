"""A formula's overall factor. A ranking sees only its sign, but a loss sees its size too."""

import math

import numpy as np

from smgjax.metrics import operators as op
from smgjax.metrics.equivalence import Probe, interaction
from smgjax.metrics.tree import Tree, two_digits

DOT = op.DOT(op.U(), op.V())

_SMALLEST = 1e-6


def split_scale(tree: Tree) -> tuple[float, Tree]:
    """`c` and `f` of a formula `c * f`, or of `-f`."""
    if tree.operator is op.NEGATE:
        scale, rest = split_scale(tree.children[0])
        return -scale, rest
    if tree.operator is op.TIMES and tree.children[0].operator is op.NUMBER:
        scale, rest = split_scale(tree.children[1])
        return (tree.children[0].constant or 0.0) * scale, rest
    return 1.0, tree


def scaled(tree: Tree, factor: float) -> Tree:
    """The formula times a factor, with its overall factor rounded to two digits."""
    scale, rest = split_scale(tree)
    size = two_digits(max(abs(scale * factor), _SMALLEST))
    scale = math.copysign(size, scale * factor)
    if size == 1:
        return rest if scale > 0 else op.NEGATE(rest)
    return op.TIMES(op.NUMBER(constant=scale), rest)


def spread(probe: Probe, tree: Tree) -> float:
    """How widely the personal part of the scores varies, as a multiple of the dot product's."""
    with np.errstate(all="ignore"):
        own, usual = (interaction(probe(each).start).std() for each in (tree, DOT))
        ratio = float(own / usual)
    return ratio if 0 < ratio < math.inf else 1.0


def with_spread(probe: Probe, tree: Tree, wanted: float) -> Tree:
    return scaled(tree, wanted / spread(probe, tree))


def facing_forward(probe: Probe, tree: Tree) -> Tree:
    """The formula, negated if it gives an item near the user a lower score than other items."""
    with np.errstate(all="ignore"):
        scores = interaction(probe(tree).start)
        backward = np.diag(scores).mean() < -0.5 * scores.std()
    return scaled(tree, -1) if backward else tree
