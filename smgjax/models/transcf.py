"""The TransCF baseline: −‖u + n_u ∘ n_i − v‖², where each n is a mean over neighbours."""

import dataclasses
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array

from smgjax.models.encoder import Encoder, Lookup
from smgjax.models.interactions import Batch, Interactions
from smgjax.models.propagation import neighbour_sums
from smgjax.models.scorer import Scorer
from smgjax.models.tables import TableParams, propagates

_PULL = 0.01
"""The weight in the loss of a positive pair's squared distance, and of each vector's from the mean
of its neighbours."""


@dataclasses.dataclass(frozen=True)
class WithNeighbours(Encoder):
    """Gives [u, n_u] and [v, n_i], twice as long as the vectors of the encoder that it wraps."""

    base: Encoder

    def init(self, key: Array, data: Interactions, dimensions: int) -> Any:
        return self.base.init(key, data, dimensions)

    def apply(self, params: Any, data: Interactions) -> tuple[Array, Array]:
        rows = self._rows(params, data)
        return rows[data.user_rows], rows[data.item_rows]

    def lookup(self, params: Any, data: Interactions, batch: Batch) -> Lookup:
        rows = self._rows(params, data)
        u, v = rows[data.user_rows[batch.users]], rows[data.item_rows[batch.items]]
        strays = sum(jnp.sum(jnp.subtract(*_halves(each)) ** 2, axis=-1) for each in (u, v[0]))
        pull = jnp.mean(_PULL * (_squared_distance(u, v[0]) + strays))
        _, _, squares, penalty = self.base.lookup(params, data, batch)
        return Lookup(u, v, squares, penalty + pull)

    def project(self, params: Any, ends_epoch: Array) -> Any:
        """A table's rows are clipped to the unit ball as each epoch ends.

        Not beneath a graph, whose averages of such rows are too short for a loss to tell apart.
        """
        params = self.base.project(params, ends_epoch)
        if not isinstance(params, TableParams) or propagates(self.base):
            return params
        lengths = jnp.linalg.norm(params.table, axis=-1, keepdims=True)
        return params._replace(table=params.table / jnp.where(ends_epoch, lengths, 1).clip(1))

    def _rows(self, params: Any, data: Interactions) -> Array:
        """Each vector beside its neighbours' mean, in the order of the graph's rows."""
        vectors = jnp.concatenate(self.base.apply(params, data))
        places = jnp.concatenate([data.user_rows, data.item_rows])
        rows = jnp.zeros_like(vectors).at[places].set(vectors, unique_indices=True)
        means = data.graph.scale[:, None] ** 2 * neighbour_sums(rows, data)
        return jnp.concatenate([rows, means], axis=-1)


@dataclasses.dataclass(frozen=True)
class TranslationScorer(Scorer):
    """Scores the vectors of `WithNeighbours`."""

    def score(self, program: None, params: None, u: Array, v: Array, features: Array) -> Array:
        return -_squared_distance(u, v)

    def grid(self, program: None, params: None, u: Array, v: Array, features: Array) -> Array:
        """The square, expanded into one matrix product."""
        (u, n), (v, m) = _halves(u), _halves(v)
        users = jnp.concatenate([2 * u, -n * n, -2 * u * n, 2 * n], axis=-1)
        items = jnp.concatenate([v, m * m, m, m * v], axis=-1)
        return users @ items.T - jnp.sum(u * u, axis=-1)[:, None] - jnp.sum(v * v, axis=-1)

    def floats_per_pair(self, dimensions: int) -> int:
        return 4


def _halves(vectors: Array) -> list[Array]:
    return jnp.split(vectors, 2, axis=-1)


def _squared_distance(u: Array, v: Array) -> Array:
    (u, n), (v, m) = _halves(u), _halves(v)
    return jnp.sum((u + n * m - v) ** 2, axis=-1)
