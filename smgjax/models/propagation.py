"""LightGCN's propagation: the mean of a table's products with the normalised adjacency."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from smgjax.kernels import calls
from smgjax.models.bags import Csr, sparse_product
from smgjax.models.interactions import Interactions


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def propagate(
    table: Float[Array, "rows dim"], data: Interactions, layers: int
) -> Float[Array, "rows dim"]:
    """The mean of layers 0 to `layers`."""
    if not layers:
        return table
    if data.products == "native":
        rows = jnp.arange(len(table))
        return calls.gather(table, data.graph, rows, rows[:0], users=data.users, layers=layers)[0]
    scale = data.graph.scale[:, None]
    total = layer = table
    for _ in range(layers):
        layer = scale * neighbour_sums(scale * layer, data)
        total += layer
    return total / (layers + 1)


# The map is linear and symmetric, so it is its own backward pass.
propagate.defvjp(
    lambda table, data, layers: (propagate(table, data, layers), data),
    lambda layers, data, slope: (propagate(slope, data, layers), None),
)


@jax.custom_vjp
def neighbour_sums(table: Float[Array, "rows dim"], data: Interactions) -> Float[Array, "rows dim"]:
    """For each row, the sum of the rows that it shares a pair with."""
    starts, neighbours, scale = data.graph
    if data.dense is not None:
        return jnp.concatenate(
            [data.dense @ table[data.users :], data.dense.T @ table[: data.users]]
        )
    if data.products == "native":  # One layer gives (x + S A S x) / 2.
        scaled = table / scale[:, None]
        return (2 * propagate(scaled, data, 1) - scaled) / scale[:, None]
    return sparse_product(Csr(None, neighbours, starts), table, data.products == "edges")


neighbour_sums.defvjp(
    lambda table, data: (neighbour_sums(table, data), data),
    lambda data, slope: (neighbour_sums(slope, data), None),
)
