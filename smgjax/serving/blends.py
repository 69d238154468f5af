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
from smgjax.errors import SmgjaxError
from smgjax.kernels import sparse
from smgjax.metrics import operators as op
from smgjax.metrics.blends import METRIC, signals_in, terms_of
from smgjax.metrics.scaling import DOT
from smgjax.metrics.tracing import initial_params
from smgjax.metrics.tree import Tree
from smgjax.ranking.full import Model
from smgjax.serving.config import ExportConfig
from smgjax.serving.served import Served
from smgjax.signals.contract import Signal
from smgjax.signals.histories import Histories
from smgjax.signals.registry import SIGNALS
from smgjax.signals.storing import unpacked

_INCREASING = (op.Z, op.ASINH, op.TANH, op.SOFTPLUS, op.SYMLOG)
_USERS_AT_ONCE = 2**12


class BlendExport(NamedTuple):
    """What an export holds of a blend, or of a reference model.

    Attributes:
        model: What the export is checked against.
        source: The signal whose vectors the export has.
        indexed: Whether the inner product of those is the model's own order.
        shortlist: How many items the formula orders, and 0 for all of them.
        portable: Whether the exported module can rank for any history.
        stored: If each known user's list is stored, its length.
    """

    model: Served
    blend: Blend
    source: Leaf
    indexed: bool
    shortlist: int
    portable: bool
    stored: int | None

    def arrays(self) -> dict[str, NDArray[Any]]:
        """What the exported recommender ranks from."""
        if self.stored:
            return {"lists": np.array(list(self.lists()))}
        return {f"blend.{n}": x for n, x in self.blend.to_arrays().items() if self.portable}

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
    """The model with a signal's vectors and their formula in place of its own, and the rest.

    That is the first signal that has vectors. Failing one, `spectral` is fitted for the purpose.
    """
    blend = served.blend or _as_blend(served)
    with sparse.kernels(served.route.has_kernels):
        fitted = next((x for x in blend.fitted.values() if x.leaf.signal.embed), None)
        fitted = fitted or _spectral(blend)
        users = _user_vectors(fitted, blend.histories)
    metric = fitted.leaf.settings.get(METRIC, DOT)
    metric = DOT if own_code(metric) else metric
    items = np.asarray(fitted.arrays["items"], np.float32)
    model = Model(users, items, initial_params(items.shape[1]))  # type: ignore[arg-type]
    saved = dataclasses.replace(served.saved, model=model)
    signals = {x.leaf.signal.name: x.leaf.signal for x in blend.fitted.values()}
    indexed, portable = indexed_leaf(blend.tree, signals), not own_code(blend.tree)
    stores = indexed is None and (config.to == "pgvector" or not portable)
    return dataclasses.replace(served, saved=saved, tree=metric, blend=None), BlendExport(
        served,
        blend,
        fitted.leaf,
        indexed=indexed is not None,
        shortlist=LENGTH if served.blend else 0,
        portable=portable,
        stored=min(max(config.depth or LENGTH, config.k), len(items)) if stores else None,
    )


def indexed_leaf(tree: Tree, signals: Signals) -> Leaf | None:
    """The signal whose vectors' dot product gives the formula's order, if there is one."""
    terms = [term for term in terms_of(tree) if signals_in(term.tree)]
    if len(terms) != 1 or terms[0].weight <= 0:
        return None
    if (core := terms[0].tree).children:
        return indexed_leaf(core.children[0], signals) if core.operator in _INCREASING else None
    leaf = Leaf.of(core, signals)
    return leaf if leaf.signal.embed and leaf.settings.get(METRIC, DOT) == DOT else None


def own_code(tree: Tree) -> list[str]:
    """The user's signals in a formula, and their operators that have no `expand`."""
    names = []
    for _, node in tree.walk():
        each = node.operator
        if isinstance(each, Signal) or not (each in op.ALL or each.is_signal or each.expand):
            names.append(each.name)
        names += [x for name, value in node.settings if name == METRIC for x in own_code(value)]
    return list(dict.fromkeys(names))


def _as_blend(served: Served) -> Blend:
    """A reference model has the arrays of the signal of its name."""
    if (name := served.tree.operator.name) not in SIGNALS:
        raise SmgjaxError(
            f"The run's model is {served.tree}, and an export for queries takes a formula of "
            "vectors. `smgjax recommend RUN --out=FILE.csv` writes its lists."
        )
    arrays = unpacked(served.saved.model.signal or {})
    train = arrays.pop("histories")
    fitted = {served.tree: Fitted(Leaf(served.tree, SIGNALS[name]), arrays)}
    return Blend(served.tree, fitted, Popular.of(train), Histories.of(_observed(train)))


def _spectral(blend: Blend) -> Fitted:
    leaf = Leaf.of(op.signal("spectral")(), SIGNALS)
    return Fitted(leaf, leaf.fit(_observed(blend.histories.matrix())))


def _observed(train: csr_array) -> Holdout:
    return Holdout(train, csr_array(train.shape, dtype=np.float32))


def _user_vectors(fitted: Fitted, histories: Histories) -> NDArray[np.float32]:
    leaf, arrays = fitted.leaf, fitted.arrays
    if "users" in arrays and not any(leaf.recency.values()):
        return np.asarray(arrays["users"], np.float32)
    assert leaf.signal.embed is not None
    blocks = (histories[rows] for rows in sparse.runs(len(histories), _USERS_AT_ONCE))
    vectors = [leaf.signal.embed(arrays, fitted.scores(block).matrix) for block in blocks]
    return np.concatenate(vectors, dtype=np.float32).reshape(len(histories), -1)
