"""Losses, each written for one user's positive score and negative scores."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


@dataclasses.dataclass(frozen=True)
class Loss:
    """A name, `apply(positive, negatives) -> loss`, and how many negatives it is given."""

    name: str
    apply: Callable[[Float[Array, ""], Float[Array, " negatives"]], Float[Array, ""]]
    negatives: int = 1


def _bpr(positive: Array, negatives: Array) -> Array:
    return jnp.mean(jax.nn.softplus(negatives - positive))


def _softmax(positive: Array, negatives: Array) -> Array:
    return jax.nn.softplus(jax.nn.logsumexp(negatives - positive))


def _hinge(positive: Array, negatives: Array) -> Array:
    return jnp.mean(jax.nn.relu(1 + negatives - positive))


BPR = Loss("bpr", _bpr)
SOFTMAX = Loss("softmax", _softmax, negatives=8)
HINGE = Loss("hinge", _hinge)
LOSSES = {loss.name: loss for loss in (BPR, SOFTMAX, HINGE)}
