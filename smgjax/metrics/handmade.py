"""Similarity functions that people use."""

from smgjax.metrics import operators as op
from smgjax.metrics.scaling import DOT
from smgjax.metrics.tree import Tree

COSINE = op.COS(op.U(), op.V())
NEGATIVE_DISTANCE = op.NEGATE(op.L2_DISTANCE(op.U(), op.V()))

BASELINES = (DOT, COSINE, NEGATIVE_DISTANCE)
"""What a verdict tunes beside the finalists."""

KNOWN_GOOD = (
    *BASELINES,
    op.NEGATE(op.SQUARE(op.L2_DISTANCE(op.U(), op.V()))),
    op.DOT(op.UNIT(op.U()), op.V()),
    op.DIVIDE(op.DOT(op.UNIT(op.U()), op.V()), op.SQRT(op.L2_NORM(op.V()))),
)
"""Where a race starts."""


def with_popularity(tree: Tree) -> Tree:
    """The formula plus a learned multiple of the item's popularity."""
    return op.PLUS(tree, op.TIMES(op.LEARNED(constant=0.0), op.POPULARITY()))


def reads_popularity(tree: Tree) -> bool:
    return any(node.operator is op.POPULARITY for _, node in tree.walk())
