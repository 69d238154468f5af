"""The MLP baseline: a network in the formula's place."""

import dataclasses
from typing import Any

from jaxtyping import Array

from smgjax.models.scorer import Scorer


@dataclasses.dataclass(frozen=True)
class MlpScorer(Scorer):
    """ReLU layers over u and v side by side."""

    def init(self, key: Array, dimensions: int) -> Any:
        from smgjax.models import networks

        return networks.initial_params(networks.Perceptron, key, dimensions)

    def score(self, program: None, params: Any, u: Array, v: Array, features: Array) -> Array:
        from smgjax.models import networks

        return networks.with_params(networks.Perceptron, params, u.shape[-1])(u, v)

    def grid(self, program: None, params: Any, u: Array, v: Array, features: Array) -> Array:
        """The first layer is computed once for each user and item, and only added for each pair."""
        return self.score(program, params, u[:, None], v, features)

    def floats_per_pair(self, dimensions: int) -> int:
        return 4 * max(dimensions, 8)
