"""The operators, as every exported module has them. They work with torch in NumPy's place too."""

from typing import Any

import numpy as xp

Array = Any
TINY = 1e-12

# A scalar keeps a last axis of length 1. A root, a quotient or a power is zero where its argument
# vanishes, and the argument is replaced first, so that gradients stay finite.


def number(value: Array) -> Array:
    return xp.asarray(value, dtype=xp.float32)


def total(a: Array) -> Array:
    return xp.sum(a, axis=-1, keepdims=True)


def sqrt(x: Array) -> Array:
    vanishes = x <= TINY**2
    return xp.where(vanishes, 0.0, xp.sqrt(xp.where(vanishes, 1.0, x)))


def divide(x: Array, y: Array) -> Array:
    vanishes = abs(y) <= TINY
    return xp.where(vanishes, 0.0, x / xp.where(vanishes, 1.0, y))


def power(x: Array, y: Array) -> Array:
    vanishes = abs(x) <= TINY
    return xp.where(vanishes, 0.0, xp.exp(y * xp.log(xp.where(vanishes, 1.0, abs(x)))))


def square(x: Array) -> Array:
    return x * x


def softplus(x: Array) -> Array:
    return xp.logaddexp(x, xp.zeros_like(x))


def symlog(x: Array) -> Array:
    size = xp.log1p(xp.where(x < 0, -x, x))
    return xp.where(x < 0, -size, size)


def dot(a: Array, b: Array) -> Array:
    return total(a * b)


def l1_norm(a: Array) -> Array:
    return total(abs(a))


def l2_norm(a: Array) -> Array:
    return sqrt(dot(a, a))


def l1_distance(a: Array, b: Array) -> Array:
    return l1_norm(a - b)


def l2_distance(a: Array, b: Array) -> Array:
    return l2_norm(a - b)


def cos(a: Array, b: Array) -> Array:
    return divide(dot(a, b), l2_norm(a) * l2_norm(b))


def unit(a: Array) -> Array:
    return divide(a, l2_norm(a))


def project(a: Array, b: Array) -> Array:
    return divide(dot(a, b), dot(b, b)) * b


def column(values: Array, name: str = "popularity") -> Array:
    if values is None:
        raise TypeError(f"This formula needs each item's {name}.")
    return number(values)[..., None]


def for_each_pair(value: Array, u: Array, v: Array) -> Array:
    return (value + xp.zeros_like(u[..., :1] + v[..., :1]))[..., 0]


def side_by_side(parts: list[Array], rows: Array) -> Array:
    return xp.concatenate([part + xp.zeros_like(rows[..., :1]) for part in parts], axis=-1)
