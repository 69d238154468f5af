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
from smgjax.models.frozen import Frozen
from smgjax.models.interactions import Batch, Interactions
from smgjax.models.losses import Loss
from smgjax.models.sampler import Sampler, Urn, picked
from smgjax.models.scorer import Scorer
from smgjax.models.towers import TowerEncoder
from smgjax.ranking.full import Model

_INIT_ENCODER, _INIT_SCORER, _BATCHES = range(3)


class Data(NamedTuple):
    """What every candidate shares."""

    interactions: Interactions
    urn: Urn


class Spec(NamedTuple):
    """What tells one candidate from another. It is all data, so none of it is compiled.

    Attributes:
        boost_epochs: How many of the first epochs run at twice the rate.
        weights: For a formula, where its `weights` start, and whether they are trained from there.
    """

    program: Any
    rate: Any
    l2: Any
    seed: Any
    boost_epochs: Any = 0
    weights: tuple[Any, Any] | None = None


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
    fixed_steps: int | None = None

    def epoch_steps(self, data: Data) -> int:
        """Unless they are fixed, enough to draw as many positives as there are pairs."""
        return self.fixed_steps or -(-len(data.interactions.pair_items) // self.batch_size)

    def init(self, data: Data, spec: Spec) -> State:
        encoder = self.encoder.init(_key(spec, _INIT_ENCODER), data.interactions, self.dimensions)
        scorer = self.scorer.init(_key(spec, _INIT_SCORER), self.dimensions)
        if spec.weights is not None:
            scorer = scorer._replace(weights=jnp.asarray(spec.weights[0]))
        return State(jnp.zeros((), jnp.int32), adam.begin(encoder), adam.begin(scorer))

    def advance(self, data: Data, spec: Spec, state: State, steps: Array | int) -> State:
        """Takes that many steps: as a `lax.scan` if `steps` is a Python number."""
        key = _key(spec, _BATCHES)

        def step(_: Array, state: State) -> State:
            batch = self.draw(data, spec, state, jax.random.fold_in(key, state.step))
            return self.step(data, spec, state, batch)

        return jax.lax.fori_loop(0, steps, step, state)

    def draw(self, data: Data, spec: Spec, state: State, key: Array) -> Batch:
        pairs, negatives = data.interactions, self.loss.negatives
        drawn = self.sampler.candidates(negatives)
        batch = self.sampler.draw(key, data.urn, pairs, self.batch_size, drawn)
        if drawn == negatives:
            return batch
        u, v, *_ = self.encoder.lookup(state.encoder.params, pairs, batch)
        features = pairs.features_of(batch)
        scores = self._spread(self.scorer.score(spec.program, state.scorer.params, u, v, features))
        weights = self.loss.sharpness * scores[1:]
        return picked(jax.random.fold_in(key, 2), batch, weights, negatives)

    def _spread(self, scores: Array) -> Array:
        """Frozen vectors cannot grow to suit a loss, so their scores get a deviation of 1."""
        if not isinstance(self.encoder, Frozen):
            return scores
        return scores * jax.lax.rsqrt(jnp.mean(jnp.var(scores, axis=0)) + 1e-20)

    def step(self, data: Data, spec: Spec, state: State, batch: Batch) -> State:
        pairs = data.interactions
        in_tables = self.scorer.score_in_tables if pairs.content.lexical is None else None

        def gradient(score: Callable[..., Array], *others: Any) -> Gradient:
            def loss(u: Array, v: Array, params: Any) -> Array:
                scores = self._spread(score(spec.program, params, u, v, *others))
                return jnp.mean(jax.vmap(self.loss.apply, in_axes=(0, 1))(scores[0], scores[1:]))

            return lambda u, v: jax.grad(loss, argnums=(0, 1, 2))(u, v, state.scorer.params)

        slopes = Slopes(
            gradient(self.scorer.score, pairs.features_of(batch)),
            None if in_tables is None else gradient(in_tables, pairs.features, batch[:2]),
        )
        boosted = state.step // self.epoch_steps(data) < spec.boost_epochs
        update = Update(jnp.where(boosted, 2, 1) * spec.rate, spec.l2, state.step)
        encoder, of_scorer = self.encoder._step(state.encoder, pairs, batch, slopes, update)
        if spec.weights is not None:
            of_scorer = of_scorer._replace(weights=jnp.where(spec.weights[1], of_scorer.weights, 0))
        ends_epoch = (state.step + 1) % self.epoch_steps(data) == 0
        encoder = encoder._replace(params=self.encoder.project(encoder.params, ends_epoch))
        return State(state.step + 1, encoder, adam.descend(state.scorer, of_scorer, update))

    def model(self, data: Data, state: State) -> Model:
        """Frozen vectors are left as None, since a compiled function would return a copy."""
        encoder, arguments = self.encoder, (state.encoder.params, data.interactions)
        vectors: Any = (None, None) if isinstance(encoder, Frozen) else encoder.apply(*arguments)
        towers = encoder.towers(*arguments) if isinstance(encoder, TowerEncoder) else ()
        return Model(vectors[0], vectors[1], state.scorer.params, towers)


def _key(spec: Spec, purpose: int) -> Array:
    return jax.random.fold_in(jax.random.key(spec.seed), purpose)
