"""Scores of a factored circuit, compiled for that circuit alone. Its numbers are data."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from smgjax.metrics import operators as op
from smgjax.metrics.circuit import Circuit, Gate
from smgjax.metrics.factoring import L1_OF_TERMS, is_product
from smgjax.metrics.tracing import FormulaParams
from smgjax.metrics.tree import Depends
from smgjax.ranking.blocked import Query
from smgjax.ranking.products import l1_of_terms, vectorless_forms


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Form:
    """A circuit without its numbers, and each gate's number."""

    circuit: Circuit = dataclasses.field(metadata={"static": True})
    constants: Any


def cheapest_form(circuit: Circuit) -> Form | None:
    if (form := next(vectorless_forms(circuit), None)) is None:
        return None
    with np.errstate(over="ignore"):
        constants = np.array([gate.constant for gate in form], np.float32)
    return Form(tuple(gate._replace(constant=0.0) for gate in form), constants)


def score_rows(
    form: Form, params: FormulaParams, query: Query, _: int
) -> tuple[Callable[..., Array], tuple[Array, ...]]:
    """As `products.score_rows`."""
    circuit, (items, dimensions) = form.circuit, query.items.shape
    leaves = {
        op.V: query.items,
        op.ONES: jnp.ones(dimensions),
        op.WEIGHTS: params.weights,
        op.POPULARITY: query.features[:, 0],
    }

    def value(index: int, values: dict[int, Array], given: dict[Any, Array]) -> Array:
        gate: Gate = circuit[index]
        arguments = [values[argument] for argument in gate.arguments]
        if gate.operator in (op.NUMBER, op.LEARNED):
            return form.constants[index] + (params.offsets[gate.slot] if gate.slot >= 0 else 0)
        if is_product(circuit, gate):
            of_users, of_items = sorted(arguments, key=lambda vectors: -vectors.ndim)
            return of_users[:, 0] @ of_items.T
        if gate.operator is L1_OF_TERMS:
            users = len(given[op.U])
            shapes = (users, items), (users, 1, dimensions), (items, dimensions)
            c, a, b = (
                jnp.stack([jnp.broadcast_to(x, shape) for x in arguments[first::3]])
                for first, shape in enumerate(shapes)
            )
            return l1_of_terms(c, a[:, :, 0].swapaxes(1, 2), b.swapaxes(1, 2))
        return gate.operator.apply(*arguments) if gate.operator.apply else given[gate.operator]

    shared: dict[int, Array] = {}
    for index, gate in enumerate(circuit):
        if Depends.USER not in gate.side:
            shared[index] = value(index, shared, leaves)

    def rows(users: Array, lexical: Array | float = 0.0) -> Array:
        values, given = dict(shared), {op.U: users[:, None], op.LEXICAL: jnp.asarray(lexical)}
        for index in range(len(circuit)):
            if index not in values:
                values[index] = value(index, values, given)
        return jnp.broadcast_to(values[len(circuit) - 1], (len(users), items))

    return rows, (query.users,)
