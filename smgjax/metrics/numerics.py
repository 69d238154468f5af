"""Roots, quotients and powers whose values and gradients stay finite.

Each is zero, with a zero gradient, where its argument vanishes. The argument is replaced before
the operation as well as after it, since a NaN in an unselected branch still poisons a gradient.
"""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array

TINY = 1e-12
"""A length or a divisor up to this size counts as zero."""
_SHORT_AXIS = 16
_ROUNDING = 1e-6
_FUSION_CONSTANT = 60


def root(x: Array) -> Array:
    vanishes = x <= TINY**2
    return jnp.where(vanishes, 0.0, jnp.sqrt(jnp.where(vanishes, 1.0, x)))


def quotient(a: Array, b: Array) -> Array:
    vanishes = jnp.abs(b) <= TINY
    return jnp.where(vanishes, 0.0, a / jnp.where(vanishes, 1.0, b))


def power(x: Array, exponent: Array) -> Array:
    """|x| to the exponent."""
    vanishes = jnp.abs(x) <= TINY
    logarithm = jnp.log(jnp.where(vanishes, 1.0, jnp.abs(x)))
    return jnp.where(vanishes, 0.0, jnp.exp(exponent * logarithm))


def symlog(x: Array) -> Array:
    """log(1 + |x|) with the sign of x."""
    sign = jnp.where(x < 0, -1.0, 1.0)
    return sign * jnp.log1p(sign * x)


def standardised(x: Array, listed: Array | bool = True) -> Array:
    """Along the last axis, by the entries that are `listed`. What is constant becomes 0."""
    listed = jnp.broadcast_to(listed, x.shape)
    x = jnp.where(listed, x, 0)
    largest = jnp.abs(x).max(axis=-1, keepdims=True)
    x /= jnp.where(largest > 0, largest, 1)  # So no square overflows or vanishes.
    count = listed.sum(axis=-1, keepdims=True).clip(1)
    x = jnp.where(listed, x - x.sum(axis=-1, keepdims=True) / count, 0)
    spread = root(jnp.square(x).sum(axis=-1, keepdims=True) / count)
    return quotient(x, jnp.where(spread > _ROUNDING, spread, 0))


def reciprocal_rank(x: Array, listed: Array | bool = True) -> Array:
    """1 / (60 + rank) along the last axis, and 0 where x is. Ties share the better rank."""
    counted = listed & (x != 0)
    ahead = ((x[..., None, :] > x[..., None]) & counted[..., None, :]).sum(axis=-1)
    return jnp.where(counted, 1 / (_FUSION_CONSTANT + 1 + ahead), 0)


def repeat_to(x: Array, shape: tuple[int, ...]) -> Array:
    """Broadcasts. The gradient over a short first axis is added by slices, as CPUs prefer."""
    if x.ndim and x.shape == shape[1:] and 0 < shape[0] <= _SHORT_AXIS:
        return jnp.concatenate([x] * shape[0]).reshape(shape)
    return jnp.broadcast_to(x, shape)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def broadcast_to(x: Array, shape: tuple[int, ...]) -> Array:
    """A broadcast, which copies nothing, with the gradient of `repeat_to`."""
    return jnp.broadcast_to(x, shape)


broadcast_to.defjvp(lambda shape, x, dx: (broadcast_to(x[0], shape), repeat_to(dx[0], shape)))


def inner(a: Array, b: Array) -> Array:
    return jnp.sum(a * b, axis=-1)


def l1_norm(a: Array) -> Array:
    # `abs` has slope 1 at zero, which would push apart coordinates that are already equal.
    return jnp.sum(jnp.sign(a) * a, axis=-1)


def l2_norm(a: Array) -> Array:
    return root(inner(a, a))
