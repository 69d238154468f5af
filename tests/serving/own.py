"""A user's own operators and loss."""

import jax
import jax.numpy as jnp

from smgjax import Kind, Operator
from smgjax.metrics import operators as op

VECTOR, SCALAR = Kind.VECTOR, Kind.SCALAR

LARGER = Operator("larger", (VECTOR, VECTOR), VECTOR, lambda a, b: jnp.maximum(a, b))
BLEND = Operator(
    "blend",
    (VECTOR, VECTOR),
    VECTOR,
    lambda a, b: a + 0.5 * b,
    expand=lambda gate, a, b: gate(op.ADD, a, gate(op.SCALE, b, gate(op.NUMBER, 0.5))),
)
SORTED = Operator("in_order", (VECTOR,), VECTOR, lambda a: jnp.sort(a, axis=-1))


def _peak(a, c):
    centred = jax.nn.relu(a - a.mean(axis=-1, keepdims=True)) + jax.nn.sigmoid(a) ** 2
    smooth = jnp.where(a > 0, jax.nn.softplus(a), jnp.sin(a)) / jnp.sqrt(1 + a * a)
    return c * centred.max(axis=-1) + jnp.einsum("...i,...i->...", smooth, jnp.ones_like(a))


PEAK = Operator("score", (VECTOR,), SCALAR, _peak, constant=True)
