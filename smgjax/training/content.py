"""Putting on the device what an encoder and a formula read, besides the pairs."""

import weakref
from typing import Any

import jax
from jaxtyping import Array
from scipy.sparse import csr_array

from smgjax.datasets.holdout import Holdout
from smgjax.datasets.parts import Vectors
from smgjax.inputs import unit_rows
from smgjax.models.bags import to_bags
from smgjax.models.encoder import Encoder
from smgjax.models.interactions import Content
from smgjax.models.towers import TowerEncoder
from smgjax.training.mismatches import reads_text
from smgjax.training.setup import Setup

_ON_DEVICE = weakref.WeakKeyDictionary[Vectors, tuple[Array, Array]]()
"""Each stage of a run has its own data, and all share one copy of these, which may be large."""


def to_content(setup: Setup, holdout: Holdout) -> Content:
    content: dict[str, Any] = {}
    if setup.reads_lexical:
        content["lexical"], content["shortlist"] = jax.device_put((holdout.lexical, holdout.ranked))
    if isinstance(setup.encoder, TowerEncoder):
        for name, rows in tower_inputs(setup.encoder, holdout).items():
            content[name] = to_bags(rows, by_edges=setup.route.schedule == "vmap")
    elif (vectors := holdout.vectors) is not None:
        if vectors not in _ON_DEVICE:
            _ON_DEVICE[vectors] = jax.device_put(vectors.arrays)
        content["vectors"] = _ON_DEVICE[vectors]
    return Content(**content)


def tower_inputs(encoder: Encoder, holdout: Holdout) -> dict[str, csr_array]:
    """The sparse rows that an encoder's towers read, by their names in `Content`."""
    if not isinstance(encoder, TowerEncoder):
        return {}
    if holdout.texts is not None and reads_text(encoder, holdout):
        _, queries, documents = holdout.texts.bags(encoder.terms, encoder.vocabulary)
        return {"user_bags": queries, "item_bags": documents}
    features = {} if holdout.features is None else {"user_features": holdout.features.rows}
    return {"user_bags": unit_rows(holdout.train), **features}
