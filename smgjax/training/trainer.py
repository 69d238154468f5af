"""Training one candidate, as pure functions. Every schedule maps these."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from smgjax.models import adam
from smgjax.models.adam import Learning, Update
from smgjax.models.encoder import Encoder, Gradient, Slopes
from smgjax.models.interactions import Batch, Interactions
from smgjax.models.losses import Loss
from smgjax.models.sampler import Pool, Sampler
from smgjax.models.scorer import Scorer
from smgjax.ranking.full import Model

_INIT_ENCODER, _INIT_SCORER, _BATCHES = range(3)


class Data(NamedTuple):
    """What every candidate shares."""

    interactions: Interactions
    pool: Pool


class Spec(NamedTuple):
    """What tells one candidate from another. It is all data, so none of it is compiled."""

    program: Any
    rate: Any
    l2: Any
    seed: Any


class State(NamedTuple):
    """All that training carries. A step's batch is a function of the seed and of `step`."""

    step: Array
    encoder: Learning
    scorer: Learning


@dataclasses.dataclass(frozen=True)
class Trainer:
    """What is compiled."""

    encoder: Encoder
    scorer: Scorer
    loss: Loss
    sampler: Sampler
    dimensions: int
    batch_size: int

    def epoch_steps(self, data: Data) -> int:
        """An epoch draws as many positives as there are pairs, rounded up to whole batches."""
        return -(-len(data.interactions.pair_items) // self.batch_size)

    def init(self, data: Data, spec: Spec) -> State:
        encoder = self.encoder.init(_key(spec, _INIT_ENCODER), data.interactions, self.dimensions)
        scorer = self.scorer.init(_key(spec, _INIT_SCORER), self.dimensions)
        return State(jnp.zeros((), jnp.int32), adam.begin(encoder), adam.begin(scorer))

    def advance(self, data: Data, spec: Spec, state: State, steps: Array | int) -> State:
        """Takes that many steps: as a `lax.scan` if `steps` is a Python number."""
        key = _key(spec, _BATCHES)

        def step(_: Array, state: State) -> State:
            size, negatives = self.batch_size, self.loss.negatives
            draw_key = jax.random.fold_in(key, state.step)
            batch = self.sampler.draw(draw_key, data.pool, data.interactions, size, negatives)
            return self.step(data, spec, state, batch)

        return jax.lax.fori_loop(0, steps, step, state)

    def step(self, data: Data, spec: Spec, state: State, batch: Batch) -> State:
        features, in_tables = data.interactions.features, self.scorer.score_in_tables

        def gradient(score: Callable[..., Array], *others: Any) -> Gradient:
            def loss(u: Array, v: Array, params: Any) -> Array:
                scores = score(spec.program, params, u, v, *others)
                return jnp.mean(jax.vmap(self.loss.apply, in_axes=(0, 1))(scores[0], scores[1:]))

            return lambda u, v: jax.grad(loss, argnums=(0, 1, 2))(u, v, state.scorer.params)

        slopes = Slopes(
            gradient(self.scorer.score, features[batch.items]),
            None if in_tables is None else gradient(in_tables, features, tuple(batch)),
        )
        update = Update(spec.rate, spec.l2, state.step)
        encoder, of_scorer = self.encoder.step(
            state.encoder, data.interactions, batch, slopes, update
        )
        ends_epoch = (state.step + 1) % self.epoch_steps(data) == 0
        encoder = encoder._replace(params=self.encoder.project(encoder.params, ends_epoch))
        return State(state.step + 1, encoder, adam.descend(state.scorer, of_scorer, update))

    def model(self, data: Data, state: State) -> Model:
        users, items = self.encoder.apply(state.encoder.params, data.interactions)
        return Model(users, items, state.scorer.params)


def _key(spec: Spec, purpose: int) -> Array:
    return jax.random.fold_in(jax.random.key(spec.seed), purpose)
