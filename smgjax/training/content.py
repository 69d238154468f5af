"""Putting on the device what an encoder and a formula read, besides the pairs."""

import weakref
from typing import Any

import jax
from jaxtyping import Array

from smgjax.datasets.holdout import Holdout
from smgjax.datasets.retrieval.collection import Collection
from smgjax.inputs import unit_rows
from smgjax.models.bags import to_bags
from smgjax.models.interactions import Content
from smgjax.models.towers import TowerEncoder
from smgjax.training.setup import Setup

_VECTORS = weakref.WeakKeyDictionary[Collection, tuple[Array, Array] | None]()
"""Each stage of a run has its own data, and all share one copy of these, which may be large."""


def to_content(setup: Setup, holdout: Holdout) -> Content:
    content, collection, encoder = Content(), holdout.collection, setup.encoder
    if collection is not None and setup.reads_lexical:
        lexical, listed = jax.device_put((collection.lexical, collection.ranked))
        content = content._replace(lexical=lexical, shortlist=listed)
    if not isinstance(encoder, TowerEncoder):
        if collection is not None and collection not in _VECTORS:
            _VECTORS[collection] = jax.device_put(collection.vectors)
        return content._replace(vectors=None if collection is None else _VECTORS[collection])
    if collection is None:
        features = holdout.features and holdout.features.rows
        matrices = {"user_bags": unit_rows(holdout.train), "user_features": features}
    else:
        assert collection.texts is not None
        _, queries, documents = collection.texts.bags(encoder.terms, encoder.vocabulary)
        matrices = {"user_bags": queries, "item_bags": documents}
    by_edges = setup.route.schedule == "vmap"
    bags: Any = {k: to_bags(x, by_edges=by_edges) for k, x in matrices.items() if x is not None}
    return content._replace(**bags)
