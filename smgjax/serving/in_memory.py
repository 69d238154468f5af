"""The recommender that exports carry, over a run's own model. It answers one request at a time."""

import dataclasses
import functools
import types
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from scipy.sparse import csr_array

from smgjax.blending.leaves import Fitted
from smgjax.blending.model import Blend
from smgjax.blending.values import values
from smgjax.kernels import sparse
from smgjax.metrics import operators as op
from smgjax.metrics.scaling import DOT
from smgjax.metrics.tracing import trace
from smgjax.ranking.full import tie_order
from smgjax.serving import source
from smgjax.serving.blends import as_blend, shortlist_of, source_of_vectors
from smgjax.serving.served import Served
from smgjax.serving.stand_ins import own_code, with_whole_tables
from smgjax.serving.templates import blend as portable
from smgjax.serving.templates import recommender
from smgjax.signals import linear
from smgjax.signals.histories import Histories

_FEWEST_SCORED = 256


def about_of(served: Served) -> dict[str, Any]:
    return {"repeats": served.saved.repeats, "retrieval": served.saved.retrieval}


def ids_of(served: Served) -> dict[str, list[str]]:
    return {"users": served.saved.user_ids.tolist(), "items": served.saved.item_ids.tolist()}


def arrays_of(served: Served) -> dict[str, Any]:
    """What every recommender reads."""
    saved = served.saved
    return {
        **{"users": saved.model.users, "items": saved.model.items, "fold_in": fold_in(served)},
        **{"popularity": saved.features[:, 0], "popular": saved.popular, "trained": saved.trained},
        **{"seen_starts": served.hidden.indptr, "seen_items": served.hidden.indices},
        "lots": np.argsort(tie_order(len(saved.item_ids))).astype(np.int32),
    }


def fold_in(served: Served) -> Any:
    """A basket's vector is the direction of its items' sum, times this."""
    users, items = map(np.asarray, served.saved.model[:2])
    if served.saved.retrieval:
        return np.zeros((0, 0), np.float32)
    users = users * served.saved.trained[: len(users), None]
    return linear.fold_in(served.saved.seen[: len(users)], users, items)


class InMemory(recommender.Recommender):
    """A formula of vectors is computed by JAX, as is any code of the user's.

    One that `stays` loaded takes longer to open, and answers sooner.
    """

    def __init__(self, served: Served, *, stays: bool = False) -> None:
        arrays, scoring, inputs = arrays_of(served), None, served.saved.inputs
        if served.of_signals:
            with sparse.kernels(served.route.has_kernels):
                blend = with_whole_tables(as_blend(served)) if stays else as_blend(served)
            arrays |= {f"blend.{name}": each for name, each in blend.to_arrays().items()}
            scoring = _module(blend, shortlist_of(served))
        if served.radius is not None:
            inputs = dataclasses.replace(inputs, pool=0)
        self._open(about_of(served), ids_of(served), arrays, scoring, inputs)
        self._served, self._traced = served, jax.jit(trace(DOT if self.blend else served.tree))
        if self.blend is not None and len(self.blend.unrelated) == len(self.blend.signals):
            with sparse.kernels(served.route.has_kernels):
                self.items = source_of_vectors(blend).arrays["items"]

    def _scores(self, query: Any, items: np.ndarray) -> np.ndarray:
        """Padded to one of few lengths, so that little is compiled."""
        count = len(items)
        unit = max(_FEWEST_SCORED, 1 << max(0, count.bit_length() - 2))
        items = np.pad(items, (0, unit - count % unit))
        features = self._served.saved.features[items]
        features = features if query.lexical is None else np.c_[features, query.lexical[items]]
        params = self._served.saved.model.scorer_params
        found = self._traced(query.vector[None], self.items[items], params, features)
        return np.broadcast_to(found, len(items))[:count]


def _module(blend: Blend, shortlist: int) -> Any:
    """What the export's module would be. Its source is made of our own names, and numbers."""
    module = types.ModuleType("scoring")
    if not own_code(blend.tree):
        exec(
            source.numpy_source(DOT, np.ones(1), None, source.blend_source(blend, shortlist)),
            vars(module),
        )
        return module
    signals = [
        signal._replace(scored=functools.partial(_by_the_model, fitted, blend.histories))
        if own_code(leaf)
        else signal._replace(of_vectors=_of_vectors(fitted))
        for signal, (leaf, fitted) in zip(
            source.signals_of(blend), blend.fitted.items(), strict=True
        )
    ]

    def formula(columns: list[Any], length: Any) -> Any:
        padded = (np.resize(x[:, 0], (1, shortlist)) for x in (*columns, length))
        leaves = dict(zip([*blend.fitted, op.HISTORY()], padded, strict=True))
        listed = np.arange(shortlist)[None] < len(length)
        found = np.broadcast_to(values(blend.tree, leaves.__getitem__, listed), listed.shape)
        return found.T[: len(length)]

    return types.SimpleNamespace(
        open_blend=lambda arrays: portable.Blend(arrays, signals, formula, shortlist),
        Row=portable.Row,
        History=portable.History,
    )


def _of_vectors(fitted: Fitted) -> Callable[[Any, Any], Any] | None:
    leaf = fitted.leaf
    return (
        None
        if leaf.metric == leaf.usual_metric
        else lambda u, v: np.asarray(trace(leaf.metric)(u[None], v))
    )


def _by_the_model(fitted: Fitted, known: Histories, history: Any) -> tuple[Any, Any]:
    order = np.argsort(history.items, kind="stable")
    items, ages, later = (each[order] for each in history[:3])

    def as_row(own: Any, others: Any) -> Any:
        if isinstance(others, csr_array):
            columns, numbers = own or ([], [])
            return sparse.compact(
                csr_array((numbers, columns, [0, len(columns)]), (1, others.shape[1]))
            )
        return np.zeros((1, others.shape[1]), np.float32) if own is None else own[None]

    given = {name: as_row((history.given or {}).get(name), x) for name, x in known.given.items()}
    rows: Any = np.array([0, len(items)]), np.int32(items), np.float32(ages), np.float32(later)
    scored = fitted.scores(Histories(*rows, np.int32([history.user]), known.width, given))  # type: ignore[arg-type, call-arg]
    return scored.everywhere[0], lambda at: scored.at(at[None])[0]
