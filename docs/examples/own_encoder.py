"""An encoder with no table of users: a user is the mean of vectors that their items lend them."""

import dataclasses
from typing import Any

import jax

import smgjax


@dataclasses.dataclass(frozen=True)
class MeanOfItems(smgjax.Encoder):
    def init(self, key: jax.Array, data: Any, dimensions: int) -> dict[str, jax.Array]:
        lent, items = 0.1 * jax.random.normal(key, (2, data.items, dimensions))
        return {"lent": lent, "items": items}

    def apply(self, params: dict[str, jax.Array], data: Any) -> tuple[jax.Array, jax.Array]:
        sums = jax.ops.segment_sum(params["lent"][data.pair_items], data.pair_users, data.users)
        counts = data.starts[1:] - data.starts[:-1]
        return sums / counts.clip(1)[:, None], params["items"]


if __name__ == "__main__":
    print(smgjax.evaluate("demo", encoder=MeanOfItems(), epochs=20).describe())
