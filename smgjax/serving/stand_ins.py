"""What stands in for the parts of a blend that an export cannot compute, or not quickly."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse import csr_array

from smgjax.blending.leaves import Fitted, Leaf
from smgjax.blending.model import Blend
from smgjax.kernels import sparse
from smgjax.metrics import operators as op
from smgjax.metrics.blends import METRIC, signals_in, substituted, sum_of, terms_of, with_settings
from smgjax.metrics.tree import Tree
from smgjax.signals import linear
from smgjax.signals.contract import Arrays, Signal
from smgjax.signals.histories import Histories
from smgjax.signals.registry import POPULARITY

ROW_LENGTH = 500
"""How many of the scores that an item gives the others are kept."""

_WHOLE_TABLE_ITEMS = 6000


def own_code(tree: Tree) -> list[str]:
    """The user's signals in a formula, and their operators that have no `expand`."""
    names = []
    for _, node in tree.walk():
        each = node.operator
        if isinstance(each, Signal) or not (each in op.ALL or each.is_signal or each.expand):
            names.append(each.name)
        names += [x for name, value in node.settings if name == METRIC for x in own_code(value)]
    return list(dict.fromkeys(names))


def standing_in(blend: Blend, too_dear: Callable[[Fitted], bool] = lambda fitted: False) -> Blend:
    """A blend that needs no code of the user's, and none for the signals that are `too_dear`.

    Such a signal becomes the sum of what it gives for each item of the history alone. A term is
    left out if it has an operator of the user's, or a signal of theirs that reads no history.
    """
    tree, fitted = blend.tree, dict[Tree, Fitted]()
    tabled: dict[Tree, Arrays] = {}
    for leaf, each in blend.fitted.items():
        signal, plain = each.leaf.signal, leaf
        if own_code(each.leaf.metric):
            tree = substituted(tree, leaf, plain := with_settings(leaf, {METRIC: None}))
        arrays = each.arrays
        if isinstance(leaf.operator, Signal) or too_dear(each):
            if signal.history in ("query", "list"):
                continue
            if (key := each.leaf.fitted_as) not in tabled:
                tabled[key] = _tabled(each, blend.histories.width)
            arrays, signal = tabled[key], _reading_tables(signal)
        fitted[plain] = Fitted(Leaf(plain, signal), arrays)
    terms = [term for term in terms_of(tree) if _can_compute(term.tree, fitted)]
    if len(terms) < len(terms_of(tree)):
        tree = sum_of(terms) if signals_in(*(term.tree for term in terms)) else op.POPULARITY()
    if tree == op.POPULARITY():
        falling = np.float32(1 / (1 + blend.popular.places))
        fitted[tree] = Fitted(Leaf(tree, POPULARITY), {"counts": falling})
    return dataclasses.replace(blend, tree=tree, fitted={x: fitted[x] for x in signals_in(tree)})


def reads_the_graph(fitted: Fitted) -> bool:
    """Whether one request passes over all the pairs."""
    return "steps" in fitted.arrays or "inverse" in fitted.arrays


def with_whole_tables(blend: Blend) -> Blend:
    """The same blend, in which such signals add a row for each item, if the catalogue is small."""
    fitted, items = dict(blend.fitted), blend.histories.width
    tabled: dict[Tree, Arrays] = {}
    for leaf, each in blend.fitted.items():
        if items <= _WHOLE_TABLE_ITEMS and not own_code(leaf) and reads_the_graph(each):
            if (key := each.leaf.fitted_as) not in tabled:
                rows = _for_each_item(each, items, lambda scored: scored.everywhere)
                tabled[key] = linear.chain(np.concatenate(rows))
            fitted[leaf] = Fitted(Leaf(leaf, _reading_tables(each.leaf.signal)), tabled[key])
    return dataclasses.replace(blend, fitted=fitted)


def _can_compute(term: Tree, fitted: dict[Tree, Fitted]) -> bool:
    operators = (node.operator for _, node in term.walk() if node.children)
    known = all(each in op.ALL or each.expand for each in operators)
    return known and all(leaf in fitted for leaf in signals_in(term))


def _reading_tables(signal: Signal) -> Signal:
    if signal.embed is not None:
        return dataclasses.replace(signal, embed=linear.through_chain, cosine=False)
    score = POPULARITY.score if signal.history == "none" else linear.through_chain
    return dataclasses.replace(signal, score=score)


def _tabled(fitted: Fitted, items: int) -> Arrays:
    if fitted.leaf.signal.history == "none":
        return {"counts": fitted.scores(Histories.of_baskets([[]], items)).everywhere[0]}
    if fitted.leaf.signal.embed is None:
        rows = _for_each_item(fitted, items, lambda scored: _largest(scored.everywhere))
        return linear.chain(sparse.compact(scipy.sparse.vstack(rows)))
    rows = _for_each_item(fitted, items, lambda scored: scored.vectors)
    kept = {name: fitted.arrays[name] for name in ("users", "items") if name in fitted.arrays}
    return {**kept, **linear.chain(np.concatenate(rows))}


def _for_each_item(fitted: Fitted, items: int, keep: Callable[[Any], Any]) -> list[Any]:
    """What is kept of the scores of each item as a basket of one, in blocks of rows."""

    def block(rows: slice) -> Any:
        alone = Histories.of_baskets([[each] for each in range(rows.start, rows.stop)], items)
        return keep(fitted.scores(alone))

    return list(sparse.on_cores(block, linear.blocks(items, items)))


def _largest(scores: np.ndarray) -> csr_array:
    """By size, whatever their signs."""
    scores = np.nan_to_num(scores, posinf=0)
    if scores.shape[1] <= ROW_LENGTH:
        return csr_array(scores)
    columns = np.argpartition(-np.abs(scores), ROW_LENGTH, axis=1)[:, :ROW_LENGTH]
    values, starts = np.take_along_axis(scores, columns, 1), np.arange(len(scores) + 1) * ROW_LENGTH
    matrix = csr_array((values.ravel(), columns.ravel(), starts), scores.shape)
    matrix.eliminate_zeros()
    return matrix
