"""Losses, each written for one user's positive score and negative scores."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


@dataclasses.dataclass(frozen=True)
class Loss:
    """A name, `apply(positive, negatives) -> loss`, and how many negatives it is given.

    Attributes:
        sharpness: A hard negative is drawn with a weight of exp(sharpness × its score).
    """

    name: str
    apply: Callable[[Float[Array, ""], Float[Array, " negatives"]], Float[Array, ""]]
    negatives: int = 1
    sharpness: float = 1.0


def _bpr(positive: Array, negatives: Array) -> Array:
    return jnp.mean(jax.nn.softplus(negatives - positive))


def _softmax(positive: Array, negatives: Array) -> Array:
    return jax.nn.softplus(jax.nn.logsumexp(negatives - positive))


def _hinge(positive: Array, negatives: Array) -> Array:
    return jnp.mean(jax.nn.relu(1 + negatives - positive))


def _sharpened(name: str, loss: Loss, negatives: int) -> Loss:
    return Loss(name, lambda a, b: loss.apply(GAMMA * a, GAMMA * b), negatives, GAMMA)


GAMMA = 10.0

BPR = Loss("bpr", _bpr)
SOFTMAX = Loss("softmax", _softmax, negatives=8)
HINGE = Loss("hinge", _hinge)
DSSM = _sharpened("dssm", SOFTMAX, negatives=4)
SIAMESE = _sharpened("siamese", BPR, negatives=1)
NONE = Loss("none", lambda positive, negatives: jnp.zeros_like(positive), negatives=0)
"""For an encoder that has a loss of its own, and for what has nothing to learn."""

LOSSES = {loss.name: loss for loss in (BPR, SOFTMAX, HINGE, DSSM, SIAMESE, NONE)}
