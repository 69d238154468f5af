"""The Flax networks. Flax is slow to import, so this module is imported where it is used.

Each network starts as a known good model and moves away from it slowly. From a random start, and
at the rate that suits the tables, both learn far less.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

Network = TypeVar("Network", bound=nnx.Module)

_STORED_LENGTH = 128.0
"""Weights are stored this many times too large. Adam's steps have one size, so they move slowly."""
_LEAST_WIDTH = 8
_SHARPNESS = 5.0
"""With this, the MLP starts near minus the distance between u and v, at any width."""


class Layer(nnx.Module):
    """An affine map whose units have weights of length 1.

    The L2 penalty is on the tables, and free weights would evade it by growing.
    """

    def __init__(self, start: Float[Array, "inputs outputs"], *, bias: bool = True) -> None:
        self.kernel = nnx.Param(_STORED_LENGTH * _unit_columns(start))
        self.bias = nnx.Param(jnp.zeros(start.shape[1])) if bias else None

    def affine(self) -> tuple[Array, Array | float]:
        """The matrix and the bias that are applied."""
        bias = 0.0 if self.bias is None else self.bias[...] / _STORED_LENGTH
        return _unit_columns(self.kernel[...]), bias

    def __call__(self, x: Float[Array, "*rows inputs"]) -> Float[Array, "*rows outputs"]:
        kernel, bias = self.affine()
        return x @ kernel + bias


class Head(nnx.Module):
    """What follows a table of twice the width: tanh, and a layer."""

    def __init__(self, dimensions: int, rngs: nnx.Rngs) -> None:
        self.layer = Layer(jax.random.normal(rngs.params(), (2 * dimensions, dimensions)))

    def __call__(self, sums: Float[Array, "*rows hidden"]) -> Float[Array, "*rows dim"]:
        return self.layer(jnp.tanh(sums))


class _Hidden(nnx.Module):
    """One hidden layer of twice the width. It starts as the identity: relu(x) − relu(−x) = x."""

    def __init__(self, basis: Float[Array, "dim dim"]) -> None:
        mirrored = jnp.concatenate([basis, -basis], axis=1)
        self.hidden, self.output = Layer(mirrored), Layer(mirrored.T)

    def __call__(self, x: Float[Array, "*rows dim"]) -> Float[Array, "*rows dim"]:
        return 2**0.5 * self.output(nnx.relu(self.hidden(x)))


class Towers(nnx.Module):
    """A tower for users, and another for items."""

    def __init__(self, dimensions: int, rngs: nnx.Rngs) -> None:
        # A reflection is orthogonal, and needs no factorisation on the device.
        normal = _unit_columns(jax.random.normal(rngs.params(), (dimensions, 1)))
        basis = jnp.eye(dimensions) - 2 * normal * normal.T
        self.user, self.item = _Hidden(basis), _Hidden(basis)

    def __call__(self, u: Array, v: Array) -> tuple[Array, Array]:
        return self.user(u), self.item(v)


class Perceptron(nnx.Module):
    """Three ReLU layers over [u, v], each half as wide as the one before, and then one output.

    The first is held as a part for u and a part for v, which broadcast against each other. They
    start opposed, under layers of one sign, so that the first scores fall with the distance.
    """

    def __init__(self, dimensions: int, rngs: nnx.Rngs) -> None:
        widths = [dimensions, *(max(dimensions >> level, _LEAST_WIDTH) for level in range(3)), 1]
        first, second, third, last = (
            jax.random.normal(rngs.params(), widths[level : level + 2]) for level in range(4)
        )
        self.user, self.item = Layer(first), Layer(-first, bias=False)
        self.second, self.third = Layer(abs(second)), Layer(abs(third))
        self.output = Layer(-abs(last), bias=False)
        self.scale = _SHARPNESS * (dimensions / (widths[1] * widths[2] * widths[3])) ** 0.5

    def __call__(
        self, u: Float[Array, "*#pairs dim"], v: Float[Array, "*#pairs dim"]
    ) -> Float[Array, "*pairs"]:
        hidden = nnx.relu(self.user(u) + self.item(v))
        return self.scale * self.output(nnx.relu(self.third(nnx.relu(self.second(hidden)))))[..., 0]


def initial_params(
    kind: Callable[[int, nnx.Rngs], Network], key: Array, dimensions: int
) -> dict[str, Any]:
    """A new network's parameters, as nested dicts of arrays."""
    return nnx.to_pure_dict(nnx.state(kind(dimensions, nnx.Rngs(key))))


def with_params(kind: Callable[[int, nnx.Rngs], Network], params: Any, dimensions: int) -> Network:
    """The network with those parameters, which may also be given as their flat leaves."""
    graph, shapes = _structure(kind, dimensions)
    return nnx.merge(graph, jax.tree.unflatten(shapes, jax.tree.leaves(params)))


@functools.cache
def _structure(kind: Callable[[int, nnx.Rngs], Network], dimensions: int) -> tuple[Any, Any]:
    graph, state = nnx.split(nnx.eval_shape(lambda: kind(dimensions, nnx.Rngs(0))))
    return graph, jax.tree.structure(state)


def _unit_columns(matrix: Array) -> Array:
    return matrix * jax.lax.rsqrt(jnp.sum(matrix * matrix, axis=0))
