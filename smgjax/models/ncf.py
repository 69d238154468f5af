"""NCF read as deep matrix factorisation: tables, then a small ReLU tower on each side."""

import dataclasses
from typing import Any

from jaxtyping import Array

from smgjax.models.tables import Tables


@dataclasses.dataclass(frozen=True)
class Ncf(Tables):
    def init_head(self, key: Array, dimensions: int) -> Any:
        from smgjax.models import networks

        return networks.initial_params(networks.Towers, key, dimensions)

    def apply_head(self, head: Any, u: Array, v: Array) -> tuple[Array, Array]:
        from smgjax.models import networks

        return networks.with_params(networks.Towers, head, u.shape[-1])(u, v)
