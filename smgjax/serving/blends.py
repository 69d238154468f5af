"""How a model of signals is exported: what ranks for it, and which vectors stand in for it."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from smgjax.blending.leaves import Fitted, Leaf, Signals
from smgjax.blending.model import Blend
from smgjax.blending.shortlists import LENGTH, Popular
from smgjax.datasets.holdout import Holdout
from smgjax.kernels import sparse
from smgjax.metrics import operators as op
from smgjax.metrics.blends import signals_in, terms_of
from smgjax.metrics.tracing import initial_params
from smgjax.metrics.tree import Tree
from smgjax.ranking.full import Model, tie_order
from smgjax.serving.config import ExportConfig
from smgjax.serving.served import Served
from smgjax.serving.stand_ins import own_code, reads_the_graph, standing_in
from smgjax.signals.histories import WORDS, Histories
from smgjax.signals.registry import SIGNALS
from smgjax.signals.storing import unpacked

_INCREASING = (op.Z, op.ASINH, op.TANH, op.SOFTPLUS, op.SYMLOG)
_USERS_AT_ONCE = 2**12


class BlendExport(NamedTuple):
    """What an export holds of a blend, or of a reference model.

    Attributes:
        model: What the export is checked against.
        blend: What the export computes. It is the model, unless parts of it have stand-ins.
        approximated: The names of those parts.
        source: The signal whose vectors the export has.
        indexed: Whether the inner product of those is the model's own order.
        stored: If each known user's list is stored, its length.
    """

    model: Served
    blend: Blend
    approximated: tuple[str, ...]
    source: Leaf
    indexed: bool
    stored: int | None

    def arrays(self) -> dict[str, NDArray[Any]]:
        """What the exported recommender ranks from."""
        lists = {"lists": np.array(list(self.lists()))} if self.stored else {}
        return lists | {f"blend.{name}": x for name, x in self.blend.to_arrays().items()}

    def lists(self) -> Iterator[NDArray[np.int32]]:
        """Each user's stored items, with -1 for none."""
        assert self.stored is not None
        trained = self.model.saved.trained
        for rows in sparse.runs(len(trained), _USERS_AT_ONCE):
            block = np.full((len(trained[rows]), self.stored), -1, np.int32)
            if len(known := np.flatnonzero(trained[rows])):
                block[known] = self.model.top(rows.start + known, self.stored).items
            yield from block


def plan_export(served: Served, config: ExportConfig) -> tuple[Served, BlendExport]:
    """The model with a signal's vectors and their formula in place of its own, and the rest."""
    blend, in_sql = as_blend(served), config.to == "pgvector"
    dear = [x.leaf.signal.name for x in blend.fitted.values() if in_sql and _is_dear_in_sql(x)]
    with sparse.kernels(served.route.has_kernels):
        computed = standing_in(blend, lambda fitted: fitted.leaf.signal.name in dear)
        fitted = source_of_vectors(blend)
        users = _user_vectors(fitted, blend.histories)
    metric = fitted.leaf.usual_metric if own_code(fitted.leaf.metric) else fitted.leaf.metric
    items = np.asarray(fitted.arrays["items"], np.float32)
    model = Model(users, items, initial_params(items.shape[1]))  # type: ignore[arg-type]
    saved = dataclasses.replace(served.saved, model=model)
    signals = {x.leaf.signal.name: x.leaf.signal for x in blend.fitted.values()}
    indexed, own = indexed_leaf(blend.tree, signals) is not None, own_code(blend.tree)
    stores = not indexed and (in_sql or bool(own))
    return dataclasses.replace(served, saved=saved, tree=metric, blend=None), BlendExport(
        served,
        computed,
        tuple(dict.fromkeys([*own, *dear])),
        fitted.leaf,
        indexed=indexed,
        stored=min(max(config.depth or LENGTH, config.k), len(items)) if stores else None,
    )


def indexed_leaf(tree: Tree, signals: Signals) -> Leaf | None:
    """The signal whose vectors' inner product gives the formula's order, if there is one."""
    terms = [term for term in terms_of(tree) if signals_in(term.tree)]
    if len(terms) != 1 or terms[0].weight <= 0:
        return None
    if (core := terms[0].tree).children:
        return indexed_leaf(core.children[0], signals) if core.operator in _INCREASING else None
    leaf = Leaf.of(core, signals)
    return leaf if _has_own_vectors(leaf) and leaf.metric == leaf.usual_metric else None


def shortlist_of(served: Served) -> int:
    """How many items the formula orders. A reference model orders all, which is 0."""
    return LENGTH if served.blend else 0


def as_blend(served: Served) -> Blend:
    """A reference model has the arrays of the signal of its name, and BM25 those of `lexical`."""
    if served.blend:
        return served.blend
    arrays, items = unpacked(served.saved.model.signal or {}), len(served.saved.item_ids)
    read, tree = arrays.pop("histories"), served.tree
    if tree.operator.name == "bm25":
        tree, histories = op.LEXICAL(), Histories.of(_observed(csr_array((read.shape[0], items))))
        histories = dataclasses.replace(histories, given={WORDS: read})
    else:
        histories = Histories.of(_observed(read))
    fitted = Fitted(Leaf(tree, SIGNALS[tree.operator.name]), arrays)
    return Blend(tree, {tree: fitted}, Popular(tie_order(items), items), histories)


def source_of_vectors(blend: Blend) -> Fitted:
    """The first signal that has vectors. Failing one, `spectral` is fitted for the purpose.

    It is fitted on the histories, or else on the documents' words.
    """
    if found := [each for each in blend.fitted.values() if _has_own_vectors(each.leaf)]:
        return found[0]
    postings = (x.arrays["postings"] for x in blend.fitted.values() if "postings" in x.arrays)
    pairs, leaf = (
        next(postings, blend.histories.matrix()),
        Leaf.of(op.signal("spectral")(), SIGNALS),
    )
    if not pairs.nnz:
        nothing = np.zeros((pairs.shape[1], 1), np.float32)
        return Fitted(leaf, {"items": nothing, "factor_0": nothing})
    return Fitted(leaf, leaf.fit(_observed(pairs.sign())))


def _has_own_vectors(leaf: Leaf) -> bool:
    """Those of `feedback` are not the query's."""
    return leaf.signal.embed is not None and leaf.signal.name != "feedback"


def _is_dear_in_sql(fitted: Fitted) -> bool:
    """Whether a basket would read the whole graph, or a dense row for each of its items."""
    dense = isinstance(fitted.arrays.get("factor_0"), np.ndarray) and "items" not in fitted.arrays
    return dense or reads_the_graph(fitted)


def _observed(train: csr_array) -> Holdout:
    return Holdout(train, csr_array(train.shape, dtype=np.float32))


def _user_vectors(fitted: Fitted, histories: Histories) -> NDArray[np.float32]:
    blocks = (histories[rows] for rows in sparse.runs(len(histories), _USERS_AT_ONCE))
    return np.concatenate([fitted.scores(block).vectors for block in blocks], dtype=np.float32)
