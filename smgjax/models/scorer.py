"""The contract of a scorer, and the scorer that runs formulas."""

import abc
import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from smgjax.kernels import calls
from smgjax.kernels.program import to_program
from smgjax.metrics import interpreter
from smgjax.metrics.circuit import to_circuit
from smgjax.metrics.hoisting import hoist
from smgjax.metrics.language import Language
from smgjax.metrics.tape import Machine
from smgjax.metrics.tracing import FormulaParams, constants_of, evaluate, initial_params
from smgjax.metrics.tree import Tree
from smgjax.models.interactions import with_lexical


class Scorer(abc.ABC):
    """Vectors to scores. Subclasses are frozen dataclasses whose methods are pure.

    `program` is whatever `encode` made of the candidate's metric. It is data, not code.
    """

    def encode(self, metric: Any) -> Any:
        return None

    def init(self, key: Array, dimensions: int) -> Any:
        """The first parameters, as any pytree."""
        return None

    @abc.abstractmethod
    def score(
        self,
        program: Any,
        params: Any,
        u: Float[Array, "batch dim"],
        v: Float[Array, "choices batch dim"],
        features: Float[Array, "choices batch features"],
    ) -> Float[Array, "choices batch"]:
        """The score of each user with each of that user's items. Higher ranks first."""

    @property
    def score_in_tables(self) -> Callable[..., Array] | None:
        """A faster `score` for large batches, with the arguments of `calls.score_in_tables`."""
        return None

    def grid(
        self,
        program: Any,
        params: Any,
        u: Float[Array, "users dim"],
        v: Float[Array, "items dim"],
        features: Float[Array, "items features"],
    ) -> Float[Array, "users items"]:
        """The score of every user with every item. Override it only to go faster."""
        return self.score(program, params, u, *_for_each_user(len(u), v, features)).T

    def floats_per_pair(self, dimensions: int) -> int:
        """About how much memory `grid` takes for one pair. It sets the size of blocks."""
        return 4 * dimensions


class TreeScorer(Scorer):
    """A scorer whose metrics are formulas."""

    native: bool = False

    def init(self, key: Array, dimensions: int) -> FormulaParams:
        return initial_params(dimensions)

    def grid(
        self,
        program: Any,
        params: Any,
        u: Array,
        v: Array,
        features: Array,
        lexical: Float[Array, "items users"] | None = None,
    ) -> Array:
        repeated, features = _for_each_user(len(u), v, features)
        v = repeated if self.native else v[:, None]
        return self.score(program, params, u, v, with_lexical(features, lexical)).T


@dataclasses.dataclass(frozen=True)
class FormulaScorer(TreeScorer):
    """Any formula of a language, by the kernels or by the interpreter in JAX."""

    language: Language
    native: bool = False

    @functools.cached_property
    def machine(self) -> Machine:
        return Machine(self.language.operators, self.language.max_operations)

    def encode(self, metric: Tree) -> Any:
        return _encoded(self, metric)

    def score(
        self, program: Any, params: FormulaParams, u: Array, v: Array, features: Array
    ) -> Array:
        if self.native:
            return calls.score(program, params, u, v, features)
        return interpreter.score(self.machine, program, params, u, v, features)

    @property
    def score_in_tables(self) -> Callable[..., Array] | None:
        return calls.score_in_tables if self.native else None

    def floats_per_pair(self, dimensions: int) -> int:
        return dimensions * (1 if self.native else self.language.max_operations + 8)


@dataclasses.dataclass(frozen=True)
class TracedScorer(TreeScorer):
    """The formulas of one shape, compiled. Their numbers are the program."""

    shape: Tree

    def encode(self, metric: Tree) -> Any:
        with np.errstate(over="ignore"):
            return np.array(constants_of(metric), np.float32)

    def score(
        self, program: Any, params: FormulaParams, u: Array, v: Array, features: Array
    ) -> Array:
        return evaluate(self.shape, program, params, u, v, features)


@functools.lru_cache(maxsize=256)  # A training asks again at each validation.
def _encoded(scorer: FormulaScorer, metric: Tree) -> Any:
    circuit = to_circuit(metric, expand=scorer.native)
    return to_program(hoist(circuit)) if scorer.native else scorer.machine.encode(circuit)[0]


def _for_each_user(users: int, v: Array, features: Array) -> tuple[Array, Array]:
    return jnp.repeat(v[:, None], users, axis=1), jnp.repeat(features[:, None], users, axis=1)
