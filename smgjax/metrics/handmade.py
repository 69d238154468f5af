"""Similarity functions that people use."""

from typing import NamedTuple

from smgjax.metrics import operators as op
from smgjax.metrics.scaling import DOT
from smgjax.metrics.tree import Tree

COSINE = op.COS(op.U(), op.V())
NEGATIVE_DISTANCE = op.NEGATE(op.L2_DISTANCE(op.U(), op.V()))

_RIVALS = (DOT, COSINE, NEGATIVE_DISTANCE)

KNOWN_GOOD = (
    *_RIVALS,
    op.NEGATE(op.SQUARE(op.L2_DISTANCE(op.U(), op.V()))),
    op.DOT(op.UNIT(op.U()), op.V()),
    op.DIVIDE(op.DOT(op.UNIT(op.U()), op.V()), op.SQRT(op.L2_NORM(op.V()))),
)

MIX = op.PLUS(COSINE, op.TIMES(op.NUMBER(constant=0.05), op.LEXICAL()))
"""The linear mix of cosine and BM25, at the weight that its tuning starts from."""


class Usual(NamedTuple):
    """The hand-made metrics for one kind of data.

    Attributes:
        baseline: What a verdict compares with.
        rivals: What it tunes beside the finalists.
        starts: Where a race starts.
        weight: That of a popularity term, at first.
    """

    baseline: Tree = DOT
    rivals: tuple[Tree, ...] = _RIVALS
    starts: tuple[Tree, ...] = KNOWN_GOOD
    weight: Tree = op.LEARNED(constant=0.0)

    def with_popularity(self, tree: Tree) -> Tree:
        return op.PLUS(tree, op.TIMES(self.weight, op.POPULARITY()))


FOR_LOGS = Usual()


def for_retrieval(*, lexical: bool) -> Usual:
    """Here numbers are tuned on validation, which suits the top of a ranking better than a loss."""
    mix = (MIX,) * lexical
    return Usual(COSINE, (*_RIVALS, *mix), (*mix, *KNOWN_GOOD), op.NUMBER(constant=0.1))
