"""Sparse rows on the device, such as documents' terms or users' histories, times a table."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy.sparse import csr_array


class Csr(NamedTuple):
    values: Any
    columns: Any
    starts: Any


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Bags:
    """A matrix beside its transpose, which is the backward pass of a product with it.

    Attributes:
        by_edges: Whether to multiply by gathering, which any device can do under `vmap`.
    """

    rows: Csr
    transposed: Csr
    by_edges: bool = dataclasses.field(metadata={"static": True})

    @property
    def width(self) -> int:
        return len(self.transposed.starts) - 1

    @property
    def sizes(self) -> Array:
        return jnp.diff(self.rows.starts)


def to_bags(matrix: csr_array, *, by_edges: bool) -> Bags:
    def parts(each: csr_array) -> Csr:
        indices = (array.astype(np.int32) for array in (each.indices, each.indptr))
        return Csr(each.data.astype(np.float32), *indices)

    return jax.device_put(Bags(parts(matrix), parts(matrix.T.tocsr()), by_edges))


@jax.custom_vjp
def times(bags: Bags, table: Float[Array, "width dim"]) -> Float[Array, "rows dim"]:
    return sparse_product(bags.rows, table, bags.by_edges)


times.defvjp(
    lambda bags, table: (times(bags, table), bags),
    lambda bags, slope: (None, sparse_product(bags.transposed, slope, bags.by_edges)),
)


def sparse_product(matrix: Csr, table: Array, by_edges: bool) -> Array:
    """A matrix whose `values` are None has ones."""
    values, columns, starts = matrix
    if by_edges:
        terms = table[columns] if values is None else values[:, None] * table[columns]
        owners = jnp.cumsum(jnp.zeros_like(columns).at[starts[1:]].add(1, mode="drop"))
        return jax.ops.segment_sum(terms, owners, len(starts) - 1, indices_are_sorted=True)
    from jax.experimental.sparse import BCSR

    values = jnp.ones(len(columns), table.dtype) if values is None else values
    return BCSR((values, columns, starts), shape=(len(starts) - 1, len(table))) @ table
