"""Encoders over a table with a row for each user and item: plain tables, and LightGCN."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from smgjax.kernels import calls
from smgjax.models import adam
from smgjax.models.adam import Learning, Update
from smgjax.models.encoder import Encoder, Lookup, Slopes
from smgjax.models.interactions import Batch, Interactions
from smgjax.models.propagation import propagate

INITIAL_SPREAD = 0.1


class TableParams(NamedTuple):
    table: Array
    head: Any = None


@dataclasses.dataclass(frozen=True)
class Tables(Encoder):
    """A table, propagated over `layers` of the graph. A subclass may put a network on top."""

    layers: int = 0

    def init_head(self, key: Array, dimensions: int) -> Any:
        return None

    def apply_head(self, head: Any, u: Array, v: Array) -> tuple[Array, Array]:
        """Maps propagated rows, with any leading axes, to the vectors that are scored."""
        return u, v

    def init(self, key: Array, data: Interactions, dimensions: int) -> TableParams:
        table = INITIAL_SPREAD * jax.random.normal(key, (data.users + data.items, dimensions))
        return TableParams(table, self.init_head(jax.random.fold_in(key, 1), dimensions))

    def apply(self, params: TableParams, data: Interactions) -> tuple[Array, Array]:
        rows = propagate(params.table, data, self.layers)
        return self.apply_head(params.head, rows[data.user_rows], rows[data.item_rows])

    def lookup(self, params: TableParams, data: Interactions, batch: Batch) -> Lookup:
        """One gather, so that the gradient takes one scatter of vectors, which is slow."""
        rows = jnp.vstack([data.user_rows[batch.users], data.item_rows[batch.items]])
        vectors = propagate(params.table, data, self.layers).at[rows].get(mode="promise_in_bounds")
        visits = jnp.zeros(len(params.table)).at[rows].add(1, mode="promise_in_bounds")
        squares = jnp.sum(visits[:, None] * params.table**2)
        return Lookup(*self.apply_head(params.head, vectors[0], vectors[1:]), squares)

    def _step(
        self, learning: Learning, data: Interactions, batch: Batch, slopes: Slopes, update: Update
    ) -> tuple[Learning, Any]:
        """The base class's step, with the table's part done by two kernels.

        A batch that is larger than the table takes each row once, not once for each visit.
        """
        if data.products != "native":
            return super()._step(learning, data, batch, slopes, update)
        graph = {"users": data.users, "layers": self.layers}
        rows = visited = data.user_rows[batch.users], data.item_rows[batch.items]
        gradient = slopes.of_batch
        if slopes.of_all and batch.users.size + batch.items.size > data.users + data.items:
            rows, gradient = (data.user_rows, data.item_rows), slopes.of_all
        table = Learning(*(each.table for each in learning))
        head = Learning(*(each.head for each in learning))
        gathered = calls.gather(table.params, data.graph, rows[0], rows[1], **graph)
        vectors, backward = jax.vjp(self.apply_head, head.params, *gathered)
        u_slope, v_slope, scorer_gradient = gradient(*vectors)
        head_gradient, u_slope, v_slope = backward((u_slope, v_slope))
        slope = u_slope, v_slope
        settings = update.rate, update.l2 / len(batch.users), update.step
        tables = calls.descend(table, data.graph, rows, slope, settings, visited, **graph)
        heads = adam.descend(head, head_gradient, update)
        return Learning(*map(TableParams, tables, heads)), scorer_gradient


def propagates(encoder: Encoder) -> bool:
    return isinstance(encoder, Tables) and encoder.layers > 0
