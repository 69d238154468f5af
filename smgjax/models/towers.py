"""Encoders that read sparse rows through a tower, and so can encode what they have never seen.

A tower is a table, tanh, and a Flax layer: inputs → 2d → d. A step multiplies every row by the
table, as LightGCN's step multiplies the whole graph.
"""

import abc
import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from smgjax.inputs import Tower
from smgjax.models.bags import times
from smgjax.models.encoder import Encoder, Lookup
from smgjax.models.interactions import Batch, Interactions
from smgjax.models.tables import INITIAL_SPREAD


class TowerParams(NamedTuple):
    first: Array
    head: Any


def init_tower(key: Array, inputs: int, dimensions: int, spread: float) -> TowerParams:
    from smgjax.models import networks

    first = spread * jax.random.normal(key, (inputs, 2 * dimensions))
    head = networks.initial_params(networks.Head, jax.random.fold_in(key, 1), dimensions)
    return TowerParams(first, head)


def to_head(params: Any, dimensions: int) -> Any:
    from smgjax.models import networks

    return networks.with_params(networks.Head, params, dimensions)


def finish(params: TowerParams, sums: Array) -> Array:
    """The tower's output, given the rows' products with its table."""
    return to_head(params.head, sums.shape[-1] // 2)(sums)


def to_tower(params: TowerParams) -> Tower:
    return Tower(params.first, *to_head(params.head, params.first.shape[1] // 2).layer.affine())


@dataclasses.dataclass(frozen=True)
class TowerEncoder(Encoder):
    """On texts, it reads the `vocabulary` commonest `terms`. On a log, it reads histories."""

    terms: str = "words"
    vocabulary: int = 20_000

    @abc.abstractmethod
    def towers(self, params: Any, data: Interactions) -> tuple[Tower, ...]:
        """The users' tower, and any for the items."""


@dataclasses.dataclass(frozen=True)
class Dssm(TowerEncoder):
    """Two towers, which start alike and so match terms from the first step, or one `shared`."""

    terms: str = "trigraphs"
    shared: bool = False

    def init(self, key: Array, data: Interactions, dimensions: int) -> tuple[TowerParams, ...]:
        tower = init_tower(key, data.content.user_bags.width, dimensions, INITIAL_SPREAD)
        return (tower,) if self.shared else (tower, tower)

    def apply(self, params: tuple[TowerParams, ...], data: Interactions) -> tuple[Array, Array]:
        queries, documents = params[0], params[-1]
        return (
            finish(queries, times(data.content.user_bags, queries.first)),
            finish(documents, times(data.content.item_bags, documents.first)),
        )

    def towers(self, params: tuple[TowerParams, ...], data: Interactions) -> tuple[Tower, ...]:
        return to_tower(params[0]), to_tower(params[-1])


class DnnParams(NamedTuple):
    """`features` is the part of the tower's table for those, and `items` is the last layer."""

    tower: TowerParams
    features: Array | None
    items: Array


@dataclasses.dataclass(frozen=True)
class Dnn(TowerEncoder):
    """The softmax recommender: from a history and any features to a vector for the item table."""

    def init(self, key: Array, data: Interactions, dimensions: int) -> DnnParams:
        keys, extra = jax.random.split(key), data.content.user_features
        return DnnParams(
            init_tower(keys[0], data.items, dimensions, INITIAL_SPREAD),
            None if extra is None else jnp.zeros((extra.width, 2 * dimensions)),
            INITIAL_SPREAD * jax.random.normal(keys[1], (data.items, dimensions)),
        )

    def apply(self, params: DnnParams, data: Interactions) -> tuple[Array, Array]:
        histories, features = self._sums(params, data)
        return finish(params.tower, histories + features), params.items

    def lookup(self, params: DnnParams, data: Interactions, batch: Batch) -> Lookup:
        """In training, the item that is being predicted is taken out of the history."""
        histories, features = (each[batch.users] for each in self._sums(params, data))
        if batch.key is not None:
            sizes = data.content.user_bags.sizes[batch.users, None]
            rest = histories * jnp.sqrt(sizes) - params.tower.first[batch.items[0]]
            histories = rest * jax.lax.rsqrt(jnp.maximum(sizes - 1.0, 1))
        u, v = finish(params.tower, histories + features), params.items[batch.items]
        return Lookup(u, v, jnp.sum(u * u) + jnp.sum(v * v))

    def towers(self, params: DnnParams, data: Interactions) -> tuple[Tower, ...]:
        tower = to_tower(params.tower)
        tables = [each for each in (tower.first, params.features) if each is not None]
        return (tower._replace(first=jnp.concatenate(tables)),)

    def _sums(self, params: DnnParams, data: Interactions) -> tuple[Array, Array]:
        histories = times(data.content.user_bags, params.tower.first)
        if params.features is None:
            return histories, jnp.zeros((data.users, 1))
        return histories, times(data.content.user_features, params.features)
