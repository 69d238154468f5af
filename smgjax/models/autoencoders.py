"""Autoencoders of documents' terms or of users' histories: plain, variational and binary.

The decoder is one matrix D, so ‖x − zDᵀ‖² = ‖x‖² − 2 z·xD + z DᵀD zᵀ is found for every row at
each step, and no row is ever made dense. On a log, D's rows are the items' vectors, and a dot
product with one is the reconstruction of that item.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from smgjax.inputs import Tower
from smgjax.models.bags import Bags, times
from smgjax.models.encoder import Lookup
from smgjax.models.interactions import Batch, Interactions
from smgjax.models.towers import TowerEncoder, TowerParams, finish, init_tower, to_head, to_tower

_INITIAL_SPREAD = 0.01
_FIRST_LOG_VARIANCE = -4.0


class AutoencoderParams(NamedTuple):
    """`decoder` is stored √width times too large, so that its entries are of a table's size."""

    tower: TowerParams
    decoder: Array
    spread: Any = None


def reconstruction_errors(rows: Bags, codes: Array, decoder: Array) -> Array:
    """‖x − zDᵀ‖² of each row, which has length 1 or is empty."""
    cross = codes @ (decoder.T @ decoder) - 2 * times(rows, decoder)
    return (rows.sizes > 0) + jnp.sum(codes * cross, axis=-1)


def divergences(means: Array, log_variances: Array) -> Array:
    """Each row's Kullback-Leibler divergence from the unit Gaussian."""
    return 0.5 * jnp.sum(jnp.exp(log_variances) + means**2 - log_variances - 1, axis=-1)


@dataclasses.dataclass(frozen=True)
class Autoencoder(TowerEncoder):
    def init(self, key: Array, data: Interactions, dimensions: int) -> AutoencoderParams:
        keys, width = jax.random.split(key), data.content.user_bags.width
        decoder = _INITIAL_SPREAD * jax.random.normal(keys[1], (width, dimensions))
        return AutoencoderParams(init_tower(keys[0], width, dimensions, _INITIAL_SPREAD), decoder)

    def apply(self, params: AutoencoderParams, data: Interactions) -> tuple[Array, Array]:
        users = self._encode(params, data.content.user_bags)
        if data.content.item_bags is None:
            return users, params.decoder
        return users, self._encode(params, data.content.item_bags)

    def lookup(self, params: AutoencoderParams, data: Interactions, batch: Batch) -> Lookup:
        users, items = self.apply(params, data)
        on_log = data.content.item_bags is None
        rows, codes = (data.content.user_bags, users) if on_log else (data.content.item_bags, items)
        codes, costs = self._bottleneck(params, rows, codes, batch.key)
        decoder = params.decoder / rows.width**0.5
        weights = (jnp.sum(params.tower.first**2) + jnp.sum(decoder**2)) / len(codes)
        penalty = jnp.mean(reconstruction_errors(rows, codes, decoder) + costs)
        return Lookup(users[batch.users], items[batch.items], len(batch.users) * weights, penalty)

    def towers(self, params: AutoencoderParams, data: Interactions) -> tuple[Tower, ...]:
        return (to_tower(params.tower),) * (1 if data.content.item_bags is None else 2)

    def _encode(self, params: AutoencoderParams, rows: Bags) -> Array:
        return finish(params.tower, times(rows, params.tower.first))

    def _bottleneck(
        self, params: AutoencoderParams, rows: Bags, codes: Array, key: Array | None
    ) -> tuple[Array, Array | float]:
        """What the decoder is given, and what that adds to each row's loss."""
        return codes, 0.0


@dataclasses.dataclass(frozen=True)
class Vae(Autoencoder):
    """A vector is the mean of its code.

    The divergence is divided by the rows' width. That is the sum of the two terms for rows whose
    entries have a mean square of 1, on the scale of rows of length 1.
    """

    def init(self, key: Array, data: Interactions, dimensions: int) -> AutoencoderParams:
        spread = init_tower(jax.random.fold_in(key, 2), 0, dimensions, 0).head
        return super().init(key, data, dimensions)._replace(spread=spread)

    def _bottleneck(
        self, params: AutoencoderParams, rows: Bags, codes: Array, key: Array | None
    ) -> tuple[Array, Array]:
        sums = times(rows, params.tower.first)
        log_variances = to_head(params.spread, codes.shape[1])(sums) + _FIRST_LOG_VARIANCE
        noise = 0.0 if key is None else jax.random.normal(key, codes.shape)
        drawn = codes + jnp.exp(log_variances / 2) * noise
        return drawn, divergences(codes, log_variances) / rows.width


@dataclasses.dataclass(frozen=True)
class Hashing(Autoencoder):
    """Semantic hashing. A code's entries are ±1, so dot(u, v) is d − 2 × the Hamming distance.

    The gradient passes through the sign as if that were tanh.
    """

    vocabulary: int = 2000

    def _encode(self, params: AutoencoderParams, rows: Bags) -> Array:
        soft = jnp.tanh(super()._encode(params, rows))
        return jnp.where(soft > 0, 1.0, -1.0) + (soft - jax.lax.stop_gradient(soft))

    def _bottleneck(
        self, params: AutoencoderParams, rows: Bags, codes: Array, key: Array | None
    ) -> tuple[Array, float]:
        return codes / codes.shape[1] ** 0.5, 0.0
