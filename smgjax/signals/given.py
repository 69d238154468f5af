"""Signals that stand for what the user already has: a log's embeddings, and ranked lists."""

from collections.abc import Mapping

import numpy as np

from smgjax.datasets.holdout import Holdout
from smgjax.datasets.parts import Vectors
from smgjax.metrics.blends import NAME
from smgjax.signals import linear
from smgjax.signals.contract import (
    MODEL_NAME,
    Arrays,
    Cost,
    Observed,
    Setting,
    Signal,
    each_name,
    named,
    needs_history,
)

_USUAL_WIDTH = 128


def paired(data: Holdout) -> Mapping[str, Vectors]:
    """The models that have vectors of users too."""
    return {name: each for name, each in data.embeddings.items() if each.has_users}


def _fit_vectors(data: Observed, name: str | None) -> Arrays:
    users, items = named(paired(data), name).arrays
    return {"users": users, "items": items, "fold_in": linear.fold_in(data.train, users, items)}


def _fit_content(data: Observed, name: str | None, centre: float, beta: float) -> Arrays:
    """Embeddings of texts or images share a large part, which `centre` takes off."""
    vectors = named(data.embeddings, name)
    units, known = vectors.items * vectors.gains[:, None], vectors.gains > 0
    units = linear.unit(units - centre * units.sum(axis=0) / max(1, known.sum())) * known[:, None]
    units = units.astype(np.float32)
    weights = (data.train.sum(axis=0).clip(1) ** -beta).astype(np.float32)
    return {**linear.chain(units * weights[:, None] if beta else units), "items": units}


def _lacks(given: Mapping[str, object], flag: str) -> str | None:
    return None if given else f"it needs {flag}"


def _fit_list(data: Observed, name: str | None = None) -> Arrays:
    named(data.rankings, name)
    return {}


VECTORS = Signal(
    "vectors",
    _fit_vectors,
    embed=linear.folded_in,
    settings={NAME: MODEL_NAME},
    starts=lambda data: each_name(paired(data)),
    unsuited=lambda data: needs_history(data) or _lacks(paired(data), "--user_vectors"),
    cost=lambda size, **_: Cost(20 * _USUAL_WIDTH * size.pairs, _USUAL_WIDTH * size.items),
)

CONTENT = Signal(
    "content",
    _fit_content,
    embed=linear.through_chain,
    settings={
        NAME: MODEL_NAME,
        "centre": Setting(1.0, (0.0, 0.5, 1.0)),
        "beta": Setting(0.0, (-0.5, -0.25, 0.0, 0.25, 0.5, 1.0)),
    },
    starts=lambda data: each_name(data.embeddings),
    unsuited=lambda data: needs_history(data) or _lacks(data.embeddings, "--item_vectors"),
    cost=lambda size, **_: Cost(100 * _USUAL_WIDTH * size.items, _USUAL_WIDTH * size.items),
)

TODAY = Signal(
    "today",
    _fit_list,
    lambda arrays, lists: lists.toarray(),
    history="list",
    unsuited=lambda data: needs_history(data) or _lacks(data.rankings, "--against_recommendations"),
    cost=lambda size: Cost(0, 5 * size.items),
)

RUN = Signal(
    "run",
    _fit_list,
    lambda arrays, lists: lists.toarray(),
    settings={NAME: MODEL_NAME},
    starts=lambda data: each_name(data.rankings),
    history="list",
    unsuited=lambda data: _lacks(data.rankings if data.by_query else {}, "--trec_run"),
    cost=lambda size, **_: Cost(0, 5 * size.items),
)
