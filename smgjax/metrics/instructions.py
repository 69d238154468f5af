"""The instructions of a tape. Two of them stand for all the operators that read vectors.

Under `vmap` a branch computes every alternative. So the paper's seven operators that give a vector
are one expression, `α·a + β·b + γ·(a∘b)`, and its six that give a score are another. A mode chooses
among scalars alone, which costs next to nothing. Signs and constant factors are no instructions at
all: each argument is read with a gain.

Here a vector's first axis is its dimensions, so that a scalar for each pair broadcasts against it.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from smgjax.metrics import operators as op
from smgjax.metrics.numerics import quotient, root
from smgjax.metrics.tree import Kind, Operator

_SUM, _PRODUCT, _PROJECTION, _UNIT = range(4)
_DOT, _COSINE, _L1, _L2 = range(4)


class Instruction(NamedTuple):
    """`apply(mode, gains, *arguments)`, and the kinds of its arguments and of its result."""

    inputs: tuple[Kind, ...]
    output: Kind
    apply: Callable[..., Array]


class Encoding(NamedTuple):
    """An operator as an instruction.

    Attributes:
        gain: What the second argument is multiplied by. An operator of one argument reads it twice.
    """

    instruction: Instruction
    mode: int = 0
    gain: float = 1.0


def _inner(a: Array, b: Array) -> Array:
    # With the select, XLA fuses the sum. Its CPU library for a plain product is half as fast.
    return jnp.sum(jnp.where(a == 0, 0, a * b), axis=0)


def _combine(mode: Array, gains: Array, a: Array, b: Array) -> Array:
    # What a mode does not use is replaced before it is divided, or its overflow would leak.
    of_a, of_b = gains
    square = jnp.where(mode >= _PROJECTION, _inner(b, b) * of_b * of_b, 1)
    above = jnp.where(mode == _PROJECTION, _inner(a, b) * of_a * of_b, mode != _PRODUCT)
    beta = quotient(above, jnp.where(mode == _UNIT, root(square), square)) * of_b
    return of_a * a * jnp.where(mode == _PRODUCT, of_b * b, mode == _SUM) + beta * b


def _measure(mode: Array, gains: Array, a: Array, b: Array) -> Array:
    (of_a, of_b), is_norm = gains, mode >= _L1
    a = of_a * a + jnp.where(is_norm, of_b, 0) * b
    length = root(jnp.where((mode == _COSINE) | (mode == _L2), _inner(a, a), 1))
    other = root(jnp.where(mode == _COSINE, _inner(b, b) * of_b * of_b, 1))
    product = jnp.where(is_norm, 1, _inner(a, b) * of_b)
    norm = jnp.where(mode == _L1, _inner(jnp.sign(a), a), length)
    return jnp.where(is_norm, norm, quotient(product, length * other))


COMBINE = Instruction((Kind.VECTOR, Kind.VECTOR), Kind.VECTOR, _combine)
MEASURE = Instruction((Kind.VECTOR, Kind.VECTOR), Kind.SCALAR, _measure)

SHARED = {
    op.ADD: Encoding(COMBINE, _SUM),
    op.SUB: Encoding(COMBINE, _SUM, -1.0),
    op.HADAMARD: Encoding(COMBINE, _PRODUCT),
    op.PROJECT: Encoding(COMBINE, _PROJECTION),
    op.UNIT: Encoding(COMBINE, _UNIT),
    op.DOT: Encoding(MEASURE, _DOT),
    op.COS: Encoding(MEASURE, _COSINE),
    op.L1_DISTANCE: Encoding(MEASURE, _L1, -1.0),
    op.L2_DISTANCE: Encoding(MEASURE, _L2, -1.0),
    op.L1_NORM: Encoding(MEASURE, _L1, 0.0),
    op.L2_NORM: Encoding(MEASURE, _L2, 0.0),
}


def alone(operator: Operator) -> Encoding:
    """Any operator as an instruction of its own."""

    def apply(_: Array, gains: Array, *arguments: Array) -> Array:
        assert operator.apply is not None
        given = (gains[i] * x.T if x.ndim > 1 else x for i, x in enumerate(arguments))
        return operator.apply(*given).T

    inputs = (*operator.inputs, *[Kind.SCALAR] * operator.constant)
    return Encoding(Instruction(inputs, operator.output, apply))
