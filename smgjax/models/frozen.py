"""Embeddings that the user already has. Only the formula's own constants and weights learn."""

import dataclasses

from jaxtyping import Array

from smgjax.models.encoder import Encoder
from smgjax.models.interactions import Interactions


@dataclasses.dataclass(frozen=True)
class Frozen(Encoder):
    def init(self, key: Array, data: Interactions, dimensions: int) -> None:
        return None

    def apply(self, params: None, data: Interactions) -> tuple[Array, Array]:
        assert data.content.vectors is not None
        return data.content.vectors
