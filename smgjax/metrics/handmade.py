"""Similarity functions that people use, and telling one of them in disguise."""

from typing import NamedTuple

import numpy as np

from smgjax.metrics import operators as op
from smgjax.metrics.equivalence import TOLERANCE, Probe, Scores, centred
from smgjax.metrics.scaling import DOT
from smgjax.metrics.simplifying import simplify_for_ranking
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


class HandMade(NamedTuple):
    """The hand-made metrics for one kind of data.

    Attributes:
        baseline: What a verdict compares with.
        rivals: What it tunes beside the finalists.
        starts: Where a race starts. Each is hand-made, and the rivals are among them.
        weight: That of a popularity term, at first.
    """

    baseline: Tree = DOT
    rivals: tuple[Tree, ...] = _RIVALS
    starts: tuple[Tree, ...] = KNOWN_GOOD
    weight: Tree = op.LEARNED(constant=0.0)

    def with_popularity(self, tree: Tree) -> Tree:
        return op.PLUS(tree, op.TIMES(self.weight, op.POPULARITY()))

    def twin_of(self, probe: Probe, tree: Tree, *, frozen: bool = False) -> Tree | None:
        """The hand-made metric that the formula is, however it is written, if it is one.

        Its overall factor, terms of the user alone, and the weight of a `lexical` or `popularity`
        term make no difference. With `frozen` vectors, nor does anything that leaves the order.
        """
        mixed = [start for start in self.starts if start.reads(op.LEXICAL)]
        families: list[tuple[Tree, ...]] = [(start,) for start in self.starts]
        families += [(each, COSINE) for each in mixed]
        families += [
            (self.with_popularity(rival), rival, *[COSINE] * (rival in mixed))
            for rival in self.rivals
        ]

        def scores(each: Tree) -> Scores:
            return centred(probe(each).scores)

        def order(each: Tree) -> Scores:
            rows = scores(simplify_for_ranking(each))
            return rows / np.linalg.norm(rows, axis=1, keepdims=True)

        with np.errstate(all="ignore"):
            for family in families:
                for view in (scores, order) if frozen else (scores,):
                    basis = family if view is scores else family[:1]
                    if _is_mixture(view(tree), [view(each) for each in basis]):
                        return family[0]
        return None


def _is_mixture(scores: Scores, parts: list[Scores]) -> bool:
    """Whether the scores are a sum of multiples of the parts, and face the same way."""
    if not np.isfinite(length := np.linalg.norm(scores)) or not length:
        return False
    basis = np.stack([part.ravel() for part in parts], axis=1)
    weights = np.linalg.lstsq(basis, scores.ravel())[0]
    error = np.linalg.norm(basis @ weights - scores.ravel())
    return bool(weights.sum() > 0 and error <= TOLERANCE * length)


FOR_LOGS = HandMade()


def for_retrieval(*, lexical: bool) -> HandMade:
    """Here numbers are tuned on validation, which suits the top of a ranking better than a loss."""
    mix = (MIX,) * lexical
    return HandMade(COSINE, (*_RIVALS, *mix), (*mix, *KNOWN_GOOD), op.NUMBER(constant=0.1))
