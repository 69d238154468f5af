"""Scores of a factored circuit in pure JAX: a stage for users, one for items, and one for pairs.

The stage for pairs has only matrix products and scalar arithmetic. Like a tape, a plan is data.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from smgjax.metrics import operators as op
from smgjax.metrics.circuit import Circuit, is_primitive, leading_to, to_circuit
from smgjax.metrics.factoring import is_product, needs_pair_vectors
from smgjax.metrics.tape import Machine, Tape
from smgjax.metrics.tracing import FormulaParams
from smgjax.metrics.tree import Depends, Kind, Operator
from smgjax.ranking.blocked import in_blocks

REGISTERS = 12
"""The most matrices of scores that a plan holds at once."""

_SIDE = Machine(op.PRIMITIVES, capacity=32)
_VECTORS, _SCALARS, _STEPS, _ROWS_AT_ONCE = 6, 24, 192, 2048
_PRODUCT, _USER, _ITEM, _LEXICAL, _ARITHMETIC = range(5)
_FUNCTIONS = [each for each in _SIDE.functions if Kind.VECTOR not in each.inputs]


class Side(NamedTuple):
    """A tape, and the registers that the stage for pairs reads from it."""

    tape: Tape
    vectors: Any
    scalars: Any


class Plan(NamedTuple):
    """Each row of `code` is an instruction, its two arguments and the register that it writes."""

    user: Side
    item: Side
    code: Any
    length: Any


def to_plan(circuit: Circuit) -> Plan | None:
    """The plan of a factored circuit, or None if it needs more than products, or more room."""
    if not is_primitive(circuit) or needs_pair_vectors(circuit):
        return None
    last = len(circuit) - 1
    staged = [i for i, gate in enumerate(circuit) if gate.side == Depends.PAIR or i == last]
    last_use = {argument: i for i in staged for argument in circuit[i].arguments}
    exports: dict[tuple[bool, Kind], list[int]] = {
        (x, kind): [] for x in (False, True) for kind in Kind
    }
    held: dict[int, int] = {}
    code: list[tuple[int, int, int, int]] = []

    def export(index: int) -> int:
        wanted = exports[circuit[index].side == Depends.ITEM, circuit[index].operator.output]
        if index not in wanted:
            wanted.append(index)
        return wanted.index(index)

    def emit(index: int, instruction: int, a: int, b: int) -> None:
        held[index] = min(set(range(len(held) + 1)) - set(held.values()))
        code.append((instruction, a, b, held[index]))

    def register(index: int) -> int:
        if index not in held:
            emit(index, _ITEM if circuit[index].side == Depends.ITEM else _USER, export(index), 0)
        return held[index]

    for index in staged:
        gate = circuit[index]
        if gate.side != Depends.PAIR:
            register(index)
        elif gate.operator is op.LEXICAL:
            emit(index, _LEXICAL, 0, 0)
        elif is_product(circuit, gate):
            user, item = sorted(gate.arguments, key=lambda each: circuit[each].side)
            emit(index, _PRODUCT, export(user), export(item))
        else:
            wires = [register(argument) for argument in gate.arguments]
            for argument in set(gate.arguments):
                if last_use[argument] == index or circuit[argument].side != Depends.PAIR:
                    del held[argument]
            emit(index, _ARITHMETIC + _FUNCTIONS.index(gate.operator), wires[0], wires[-1])
    user_side, item_side = (
        _side(circuit, exports[x, Kind.VECTOR], exports[x, Kind.SCALAR]) for x in (False, True)
    )
    too_large = len(code) > _STEPS or any(row[3] >= REGISTERS for row in code)
    if user_side is None or item_side is None or too_large:
        return None
    padded = np.pad(np.array(code, np.int32), [(0, _STEPS - len(code)), (0, 0)])
    return Plan(user_side, item_side, padded, np.int32(len(code)))


def _side(circuit: Circuit, vectors: list[int], scalars: list[int]) -> Side | None:
    part, places = leading_to(circuit, vectors + scalars)
    if not _SIDE.fits(part) or len(vectors) > _VECTORS or len(scalars) > _SCALARS:
        return None
    tape, registers = _SIDE.encode(part)
    outputs = np.array([registers[place] for place in places], np.int32)
    return Side(
        tape,
        np.pad(outputs[: len(vectors)], (0, _VECTORS - len(vectors))),
        np.pad(outputs[len(vectors) :], (0, _SCALARS - len(scalars))),
    )


def score_rows(
    plan: Plan, params: FormulaParams, items: Array, features: Array
) -> Callable[..., Array]:
    """A function from some users' vectors and any `lexical` rows to all their scores."""

    def run(side: Side, rows: Array, features: Array) -> tuple[Array, Array]:
        vectors, scalars = _SIDE.run(side.tape, params, rows, rows, features)
        return vectors[side.vectors].mT, scalars[side.scalars]

    item_vectors, item_scalars = in_blocks(
        lambda *block: run(plan.item, *block), (items, features), _ROWS_AT_ONCE
    )

    code = jnp.asarray(plan.code)

    def rows(users: Array, lexical: Array | float = 0.0) -> Array:
        user_vectors, user_scalars = run(plan.user, users, features[0])
        shape = len(users), len(items)
        branches: list[Callable[..., Array]] = [
            lambda _, a, b: user_vectors[a].T @ item_vectors[b],
            lambda _, a, b: jnp.broadcast_to(user_scalars[a][:, None], shape),
            lambda _, a, b: jnp.broadcast_to(item_scalars[a], shape),
            lambda _, a, b: jnp.broadcast_to(jnp.float32(lexical), shape),
            *(functools.partial(_arithmetic, operator) for operator in _FUNCTIONS),
        ]

        def step(index: Array, held: Array) -> Array:
            instruction, a, b, target = code[index]
            return held.at[target].set(jax.lax.switch(instruction, branches, held, a, b))

        held = jax.lax.fori_loop(0, plan.length, step, jnp.zeros((REGISTERS, *shape)))
        return held[code[plan.length - 1, 3]]

    return rows


def _arithmetic(operator: Operator, held: Array, *registers: Array) -> Array:
    assert operator.apply is not None
    return operator.apply(*(held[each] for each in registers[: len(operator.inputs)]))


def idle_plan() -> Plan | None:
    """A plan to pass where a formula has none, so that the shapes stay the same."""
    return to_plan(to_circuit(op.DOT(op.U(), op.V()), expand=True))
