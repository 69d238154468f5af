"""Parameters with Adam's two moments beside them."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array


class Learning(NamedTuple):
    """Three pytrees of one shape."""

    params: Any
    mean: Any
    square: Any


class Update(NamedTuple):
    """What one step needs to know. `step` counts the steps before it."""

    rate: Array
    l2: Array
    step: Array


def begin(params: Any) -> Learning:
    return Learning(params, *(jax.tree.map(jnp.zeros_like, params) for _ in range(2)))


def descend(learning: Learning, gradient: Any, update: Update) -> Learning:
    moments = optax.ScaleByAdamState(update.step, learning.mean, learning.square)
    direction, moments = optax.scale_by_adam().update(gradient, moments)
    params = jax.tree.map(lambda x, step: x - update.rate * step, learning.params, direction)
    return Learning(params, moments.mu, moments.nu)
