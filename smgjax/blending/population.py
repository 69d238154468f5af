"""Fits the weights of many sums of terms at once, and judges each on users that it did not see.

The users are in two halves. Weights are fitted on each half by a listwise softmax, which is convex
in them, so a few steps of Newton's method end it. The other half then judges them by NDCG.

Each step is one call for the whole population: under `vmap`, or by a kernel for each formula.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import NDArray

from smgjax.kernels import sparse
from smgjax.signals.linear import matmul

SOFTNESS = 0.1
"""In smooth NDCG, an item is partly ahead of another while their logits are within this."""

PRIOR = 0.1
"""The precision of a weight whose term has a spread of 1. It keeps a few users from infinity."""

_MOST_STEPS = 12
_LONGEST_MOVE = 4.0
"""Or the weights' own length. Far from its least the loss is flat, and Newton overshoots."""
_NEAR_ENOUGH = 1.0
"""A last step that would gain less log-likelihood than this is taken unchecked."""
_IN_STEP = {"cpu": 1, "accelerator": 32}
"""Formulas under one `vmap`. On a CPU each core takes its own, which then stays in its cache."""

Features = Sequence[Float[Array, "2 users places"]]
"""A formula's terms."""


class Targets(NamedTuple):
    """What the users want, with a leading axis for the halves.

    Attributes:
        listed: 1 for a place that holds an item, and else 0.
        gains: Each item's grade over its user's ideal DCG, and 0 if it is not wanted.
        users: The user of each wanted item, whose place and gain are in `places` and `wanted`.
    """

    listed: Any
    gains: Any
    users: Any
    places: Any
    wanted: Any


class Judged(NamedTuple):
    """Of each formula. Both measures are sums over the users, each under the other half's weights.

    Attributes:
        weights: As all the users would have fitted them, with their standard `errors`.
        smooth: NDCG with near ties counted in part. It is far less noisy.
    """

    weights: NDArray[np.float64]
    errors: NDArray[np.float64]
    ndcg: NDArray[np.float64]
    smooth: NDArray[np.float64]


def to_targets(listed: Any, gains: Any) -> Targets:
    """Both are halves × users × places."""
    found = [np.nonzero(half) for half in gains]
    room = bucket(max(len(users) for users, _ in found))
    rows = [(*where, half[where]) for half, where in zip(gains, found, strict=True)]
    users, places, wanted = (
        np.stack([np.pad(each, (0, room - len(each))) for each in halves])
        for halves in zip(*rows, strict=True)
    )
    arrays = np.float32(listed), gains, np.int32(users), np.int32(places), wanted
    return Targets(*jax.device_put(arrays))


def bucket(count: int) -> int:
    """One of few sizes that holds so many, so that little is compiled again."""
    unit = max(32, 1 << max(0, count.bit_length() - 3))
    return max(1, -(-count // unit)) * unit


@jax.jit
def to_feature(term: Array, listed: Array) -> tuple[Array, Array]:
    """A term less each user's mean, which ranks alike, at a spread of 1; and its own spread."""
    term, counts = jnp.where(listed, term, 0), listed.sum(axis=-1, keepdims=True)
    means = term.sum(axis=-1, keepdims=True) / counts.clip(1)
    centred = jnp.where(listed, term - means, 0)
    spread = jnp.sqrt(jnp.square(centred).sum(axis=-1).sum() / counts.sum().clip(1))
    sound = (spread > 1e-5 * jnp.abs(means).mean()) & jnp.isfinite(spread)
    return jnp.where(sound, centred / spread, 0), jnp.where(sound, spread, 0)


def fit_and_judge(
    formulas: Sequence[Features], starts: NDArray[np.float64], targets: Targets, k: int
) -> Judged:
    """`starts` is formulas × terms, with zeros past a formula's last term."""
    count, width = starts.shape
    lists = _ByKernels(formulas, targets, k) if sparse.is_native() else _InJax(formulas, targets, k)
    weights, moves = np.repeat(starts[:, None], 2, axis=1), np.zeros((count, 2, width))
    losses, gains = np.full((2, count, 2), np.inf)
    curvatures = np.tile(np.eye(width), (count, 2, 1, 1))
    for _ in range(_MOST_STEPS):
        if not len(rows := np.flatnonzero((gains > _NEAR_ENOUGH).any(axis=1))):
            break
        tried = weights[rows] + moves[rows]
        loss, slope, curvature = lists.derivatives(rows, tried)
        loss += PRIOR / 2 * (tried**2).sum(axis=-1)
        slope, curvature = slope + PRIOR * tried, curvature + PRIOR * np.eye(width)
        lower = (loss <= losses[rows] + _NEAR_ENOUGH / 10) & np.isfinite(curvature).all((2, 3))
        moves[rows] /= 4
        taken = rows[lower.nonzero()[0]], lower.nonzero()[1]
        weights[taken], losses[taken], curvatures[taken] = (
            tried[lower],
            loss[lower],
            curvature[lower],
        )
        moves[taken] = -np.linalg.solve(curvature[lower], slope[lower][..., None])[..., 0]
        gains[taken] = -(slope[lower] * moves[taken]).sum(axis=-1) / 2
        longest = np.linalg.norm(weights, axis=-1, keepdims=True).clip(_LONGEST_MOVE)
        moves *= longest / np.linalg.norm(moves, axis=-1, keepdims=True).clip(longest)
    weights += moves * (gains <= _NEAR_ENOUGH)[..., None]
    covariance = np.linalg.inv(curvatures.sum(axis=1))
    pooled = np.einsum("fab,fhbc,fhc->fa", covariance, curvatures, weights)
    errors = np.sqrt(np.abs(np.einsum("faa->fa", covariance)))
    return Judged(pooled, errors, *lists.measures(weights[:, ::-1]).sum(axis=1).T)


@dataclasses.dataclass(frozen=True)
class _InJax:
    formulas: Sequence[Features]
    targets: Targets
    k: int

    def derivatives(self, rows: Any, weights: Any) -> list[Any]:
        return self._mapped(_derivatives, rows, weights)

    def measures(self, weights: Any) -> Any:
        return np.stack(self._mapped(_measures, range(len(weights)), weights), axis=-1)

    def _mapped(self, function: Any, rows: Any, weights: Any) -> list[Any]:
        in_step = _IN_STEP.get(jax.default_backend(), _IN_STEP["accelerator"])
        zeros, width = jnp.zeros_like(self.targets.gains), weights.shape[-1]
        room = -(-width // 3) * 3
        weights = np.pad(np.float32(weights), [(0, 0), (0, 0), (0, room - width)])

        def group(own: slice) -> Any:
            places = np.resize(np.arange(own.start, own.stop), in_step)
            terms = [[*self.formulas[rows[p]], *[zeros] * room][:room] for p in places]
            return jax.device_get(_in_step(function, self.k, terms, weights[places], self.targets))

        parts = zip(*sparse.on_cores(group, sparse.runs(len(rows), in_step)), strict=True)
        joined: Any = (np.concatenate(each)[: len(rows)].astype(float) for each in parts)
        return [x[(..., *[slice(width)] * (x.ndim - 2))] for x in joined]


@functools.partial(jax.jit, static_argnums=(0, 1))
def _in_step(function: Any, k: int, terms: Any, weights: Array, targets: Targets) -> Any:
    over_halves = jax.vmap(functools.partial(function, k=k))
    stacked = [jnp.stack(each) for each in zip(*terms, strict=True)]
    return jax.vmap(over_halves, (0, 0, None))(stacked, weights, targets)


def _derivatives(terms: Any, weights: Array, half: Targets, k: int) -> tuple[Array, Array, Array]:
    masses = half.gains.sum(axis=1, keepdims=True)
    logits = jax.nn.log_softmax(_scores(terms, weights, half), axis=1)
    chances = jnp.exp(logits)
    centred = jnp.stack([x - (x * chances).sum(axis=1, keepdims=True) for x in terms])
    loss = -(half.wanted * logits[half.users, half.places]).sum()
    slope = -(half.wanted * centred[:, half.users, half.places]).sum(axis=1)
    weighted = (centred * jnp.sqrt(chances * masses)).reshape(len(terms), -1)
    return loss, slope, matmul(weighted, weighted.T)


def _measures(terms: Any, weights: Array, half: Targets, k: int) -> tuple[Array, Array]:
    scores = _scores(terms, weights, half)
    leads = scores[half.users] - scores[half.users, half.places][:, None]
    earlier = jnp.arange(scores.shape[1]) < half.places[:, None]
    ranks = ((leads > 0) | ((leads == 0) & earlier)).sum(axis=1)
    soft = (0.5 + leads / (2 * SOFTNESS)).clip(0, 1).sum(axis=1) - 0.5
    inside = (0.5 + (k - 0.5 - soft) / (0.5 * k)).clip(0, 1)
    ndcg = half.wanted * (ranks < k) / jnp.log2(ranks + 2)
    return ndcg.sum(), (half.wanted * inside / jnp.log2(soft + 2)).sum()


def _scores(terms: Any, weights: Array, half: Targets) -> Array:
    total = sum(term * weights[place] for place, term in enumerate(terms))
    return jnp.where(half.listed, total, -1e30)


class _ByKernels:
    def __init__(self, formulas: Sequence[Features], targets: Targets, k: int) -> None:
        shared = targets.listed, targets.gains
        self._arrays = [[np.asarray(x) for x in (*shared, *terms)] for terms in formulas]
        self._k = k

    def derivatives(self, rows: Any, weights: Any) -> list[Any]:
        count, _, width = weights.shape
        found = (
            np.zeros((count, 2)),
            np.zeros((count, 2, width)),
            np.zeros((count, 2, width, width)),
        )
        for place, own in enumerate(self._each("softmax_derivatives", rows, weights)):
            n = len(self._arrays[rows[place]]) - 2
            found[0][place], found[1][place, :, :n] = own[:, 0], own[:, 1 : n + 1]
            found[2][place, :, :n, :n] = own[:, n + 1 : n * n + n + 1].reshape(2, n, n)
        return list(found)

    def measures(self, weights: Any) -> Any:
        rows = range(len(weights))
        found = self._each("judge_lists", rows, weights, self._k, SOFTNESS)
        return np.stack([each[:, :2] for each in found])

    def _each(self, kernel: str, rows: Any, weights: Any, *more: Any) -> list[Any]:
        def one(place: int) -> Any:
            arrays = self._arrays[rows[place]]
            out = np.zeros((2, len(arrays) ** 2))
            for half in range(2):
                addresses = np.array([each[half].ctypes.data for each in arrays], np.uintp)
                sizes = len(arrays) - 2, *arrays[0].shape[1:]
                own = np.ascontiguousarray(weights[place, half], np.float32)
                sparse.call(kernel, addresses, *sizes, own, *more, out[half])
            return out

        return list(sparse.on_cores(one, range(len(rows))))
