"""AutoLossGen adapted to metrics: an LSTM controller that learns to write formulas by REINFORCE."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int
from numpy.typing import NDArray

from smgjax.metrics.language import Language
from smgjax.metrics.tree import Tree
from smgjax.searching import lstm
from smgjax.searching.contracts import Proposal
from smgjax.searching.evolution import DRAWS_PER_PLACE
from smgjax.searching.tokens import PAD, Grammar, decode, encode, vocabulary
from smgjax.training.jobs import Candidate, Trial

_EMBEDDING, _HIDDEN = 32, 64
_RATE = 0.01
_ENTROPY = 0.1
"""What a nat of entropy is worth, in standard deviations of the reward, if every draw is new.

It grows by as much again for each equivalent draw per new one. With a fixed bonus the controller
settles on a few formulas, runs out of redraws, and leaves much of its budget of trainings unspent.
"""

_DECAY = 0.8
"""The share of the baseline and of the variance that a generation leaves as it was."""

Values = NDArray[np.float64]


class Baseline(NamedTuple):
    """Moving averages of the reward, and of its squared distance from that average."""

    mean: float
    variance: float


class Controller(NamedTuple):
    """The network, Adam's moments, and the fitness of every candidate that has had one."""

    params: lstm.Params
    moments: Any
    fitness: Mapping[Candidate, float]
    baseline: Baseline | None = None


@dataclasses.dataclass(frozen=True)
class Reinforce:
    """Samples generations as large as evolution's, and takes one step of Adam after each."""

    language: Language
    candidate: Callable[[Tree], Candidate]
    population: int
    children: int
    seed: int

    def init(self) -> Controller:
        params = lstm.initial_params(self._widths, np.random.default_rng(self.seed))
        with lstm.on_cpu():
            return Controller(params, jax.device_get(_begin(params)), {})

    def ask(self, state: Controller, rng: np.random.Generator) -> Proposal:
        wanted = self.children if state.fitness else self.population
        trees = itertools.islice(self.sample(state, rng), DRAWS_PER_PLACE * wanted)
        return Proposal(map(self.candidate, trees), wanted)

    def tell(self, state: Controller, trials: Sequence[Trial]) -> Controller:
        scored = {t.candidate: t.fitness for t in trials if t.fitness is not None}
        fitness = {**state.fitness, **scored}
        if not (fitness and trials):
            return state
        baseline, advantages = _advantages(state.baseline, rewards(fitness, trials))
        repeats = [trial.twin is not None for trial in trials if trial.status != "rejected"]
        bonus = _ENTROPY * (1 + sum(repeats) / max(repeats.count(False), 1))
        with lstm.on_cpu():
            gradient = self._gradient(state.params, [t.tree for t in trials], advantages, bonus)
            params, moments = jax.device_get(_ascend(state.params, state.moments, gradient))
        return Controller(params, moments, fitness, baseline)

    def sample(self, state: Controller, rng: np.random.Generator) -> Iterator[Tree]:
        """Formulas from the controller, without end."""
        grammar = self._grammar
        while True:
            drafts, memory = (
                [grammar.start] * lstm.BATCH,
                lstm.blank_memory(self._widths, lstm.BATCH),
            )
            columns = [np.full(lstm.BATCH, PAD, np.int32)]
            while any(draft.places for draft in drafts):
                with lstm.on_cpu():
                    memory, logits = jax.device_get(
                        _step(self._widths, state.params, memory, columns[-1])
                    )
                allowed = np.array([grammar.allowed(draft) for draft in drafts])
                noisy = np.where(allowed, logits + rng.gumbel(size=logits.shape), -np.inf)
                columns.append(noisy.argmax(axis=1).astype(np.int32))
                drafts = list(map(grammar.after, drafts, columns[-1].tolist()))
            for row in np.transpose(columns[1:]).tolist():
                yield decode(rng, self.language, row)

    def _gradient(
        self, params: lstm.Params, trees: Sequence[Tree], advantages: Values, bonus: float
    ) -> lstm.Params:
        """The mean over the trees. One that a repair has put outside the grammar adds nothing."""
        grammar = self._grammar
        tokens = np.full((len(trees), grammar.length), PAD, np.int32)
        masks = np.zeros((*tokens.shape, self._widths.tokens), bool)
        for index, tree in enumerate(trees):
            if self.language.admits(tree):
                row = encode(vocabulary(self.language), [tree], grammar.length)[0]
                if (allowed := grammar.masks(row.tolist())) is not None:
                    tokens[index], masks[index] = row, allowed
        batches = zip(
            *map(lstm.batches, (tokens, masks, advantages.astype(np.float32))), strict=True
        )
        parts = jax.device_get([_slope(self._widths, params, *batch, bonus) for batch in batches])
        return jax.tree.map(lambda *each: sum(each) / len(trees), *parts)

    @functools.cached_property
    def _grammar(self) -> Grammar:
        return Grammar(self.language)

    @property
    def _widths(self) -> lstm.Widths:
        tokens = len(self.language.operators) + 1
        return lstm.Widths(tokens, _EMBEDDING, _HIDDEN, tokens)


def rewards(fitness: Mapping[Candidate, float], trials: Sequence[Trial]) -> Values:
    """Each trial's fitness, or its twin's, or else the lowest that any candidate has had."""
    lowest = min(fitness.values())
    return np.array([fitness.get(trial.twin or trial.candidate, lowest) for trial in trials])


def _advantages(baseline: Baseline | None, rewards: Values) -> tuple[Baseline, Values]:
    """The next baseline, and the rewards' distances from this one in standard deviations."""
    mean, variance = baseline or Baseline(rewards.mean(), rewards.var())
    excess = rewards - mean
    variance = _DECAY * variance + (1 - _DECAY) * np.mean(excess**2)
    only_rounding = variance**0.5 <= 1e-9 * abs(mean)
    advantages = np.zeros_like(excess) if only_rounding else excess / variance**0.5
    return Baseline(mean + (1 - _DECAY) * excess.mean(), variance), advantages


def objective(
    widths: lstm.Widths,
    params: Any,
    tokens: Int[Array, "rows length"],
    masks: Bool[Array, "rows length tokens"],
    advantages: Float[Array, " rows"],
    bonus: float | Float[Array, ""],
) -> Float[Array, ""]:
    """Each row's log-probability times its advantage, and the entropy bonus of its choices.

    A row whose masks allow nothing has no gradient.
    """
    previous = jnp.pad(tokens[:, :-1], ((0, 0), (1, 0)), constant_values=PAD)
    logs = jax.nn.log_softmax(jnp.where(masks, lstm.read(widths, params, previous), -1e9))
    chosen = jnp.take_along_axis(logs, tokens[..., None], axis=2).sum(axis=(1, 2))
    return advantages @ chosen - bonus * jnp.sum(jnp.exp(logs) * logs)


_step = jax.jit(lstm.step, static_argnums=0)
_slope = jax.jit(jax.grad(objective, argnums=1), static_argnums=0)


@jax.jit
def _begin(params: Any) -> Any:
    return optax.adam(_RATE).init(params)


@jax.jit
def _ascend(params: Any, moments: Any, gradient: Any) -> tuple[Any, Any]:
    descent, moments = optax.adam(_RATE).update(gradient, moments)
    return jax.tree.map(jnp.subtract, params, descent), moments
