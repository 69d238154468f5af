"""The contract of an encoder: ids to vectors."""

import abc
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from smgjax.models import adam
from smgjax.models.adam import Learning, Update
from smgjax.models.interactions import Batch, Interactions

Gradient = Callable[[Array, Array], tuple[Array, Array, Any]]
"""From user and item vectors to the loss's gradient in each, and in the scorer."""


class Slopes(NamedTuple):
    """A step's gradient, from its batch's vectors or, if the scorer can, from everyone's."""

    of_batch: Gradient
    of_all: Gradient | None = None


class Lookup(NamedTuple):
    """A batch's vectors.

    Attributes:
        squares: The sum of squares that the L2 strength applies to.
        penalty: Any further term of the loss.
    """

    u: Array
    v: Array
    squares: Array
    penalty: Array | float = 0.0


class Encoder(abc.ABC):
    """Subclasses define `init` and `apply` as pure functions, and are frozen dataclasses."""

    @abc.abstractmethod
    def init(self, key: Array, data: Interactions, dimensions: int) -> Any:
        """The first parameters, as any pytree."""

    @abc.abstractmethod
    def apply(self, params: Any, data: Interactions) -> tuple[Array, Array]:
        """Every user's vector, and every item's."""

    def lookup(self, params: Any, data: Interactions, batch: Batch) -> Lookup:
        """A batch's vectors. Override it to compute only those, or to add to the loss."""
        users, items = self.apply(params, data)
        u, v = users[batch.users], items[batch.items]
        return Lookup(u, v, jnp.sum(u * u) + jnp.sum(v * v))

    def project(self, params: Any, ends_epoch: Array) -> Any:
        """Applied to the parameters after each update."""
        return params

    def _step(
        self, learning: Learning, data: Interactions, batch: Batch, slopes: Slopes, update: Update
    ) -> tuple[Learning, Any]:
        """One step of Adam, and the scorer's gradient. Built-in encoders override it for speed."""

        def forward(params: Any) -> tuple[Array, Array, Array]:
            u, v, squares, penalty = Lookup(*self.lookup(params, data, batch))
            return u, v, penalty + update.l2 * squares / (2 * len(batch.users))

        (u, v, penalty), backward = jax.vjp(forward, learning.params)
        u_slope, v_slope, scorer_gradient = slopes.of_batch(u, v)
        (gradient,) = backward((u_slope, v_slope, jnp.ones_like(penalty)))
        return adam.descend(learning, gradient, update), scorer_gradient
