"""Scores of a factored circuit in pure JAX: a stage for users, one for items, and one for pairs.

The stage for pairs has matrix products, L1 norms and scalar arithmetic. Like a tape, a plan is
data.
"""

import bisect
import collections
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from smgjax.metrics import interpreter
from smgjax.metrics import operators as op
from smgjax.metrics.circuit import Circuit, leading_to
from smgjax.metrics.factoring import L1_OF_TERMS, forms, is_product, needs_pair_vectors
from smgjax.metrics.tape import Machine, Tape
from smgjax.metrics.tracing import FormulaParams
from smgjax.metrics.tree import Depends, Kind, Operator
from smgjax.ranking.blocked import Query

REGISTERS = 12
"""The most matrices of scores that a plan holds at once."""

_SIDE = Machine(op.PRIMITIVES, capacity=48, expanded=True)
_VECTORS, _SCALARS, _STEPS, _ROW_REGISTERS = 8, 32, 256, 512
_TERMS = 2, 4, 8
"""An L1 norm has a branch for each of these numbers of terms."""
_DIMENSIONS_AT_ONCE = 8
_PRODUCT, _USER, _ITEM, _LEXICAL, _L1 = range(5)
_ARITHMETIC = _L1 + len(_TERMS)
_FUNCTIONS = [each for each in op.PRIMITIVES if set(each.inputs) == {Kind.SCALAR}]


class Side(NamedTuple):
    """A tape, the registers that the stage for pairs reads from it, and the vectors' gains."""

    tape: Tape
    vectors: Any
    gains: Any
    scalars: Any


class Plan(NamedTuple):
    """How to score a block of pairs.

    Attributes:
        code: Each row is an instruction, its two arguments and the register that it writes.
        terms: Each row is a coefficient's register, a user's vector and an item's. An L1 norm's
            arguments are the first row of its sum, and how many it has.
    """

    user: Side
    item: Side
    code: Any
    terms: Any
    length: Any


def vectorless_forms(circuit: Circuit) -> Iterator[Circuit]:
    """The factored forms that make no vector for a pair, the cheapest first."""
    known = (*op.PRIMITIVES, L1_OF_TERMS)
    for form in forms(circuit, guarded=True, open_norms=True):
        if all(gate.operator in known for gate in form) and not needs_pair_vectors(form):
            yield form


def cheapest_plan(circuit: Circuit) -> Plan | None:
    """None if the circuit has an operator of the user's, or needs more room than a plan has."""
    return next(filter(None, map(_to_plan, vectorless_forms(circuit))), None)


def _to_plan(circuit: Circuit) -> Plan | None:
    last = len(circuit) - 1
    staged = [i for i, gate in enumerate(circuit) if gate.side == Depends.PAIR or i == last]
    last_use = {argument: i for i in staged for argument in circuit[i].arguments}
    exports: dict[tuple[bool, Kind], list[int]] = collections.defaultdict(list)
    held: dict[int, int] = {}
    code: list[tuple[int, int, int, int]] = []
    terms: list[tuple[int, int, int]] = []

    def export(index: int, of_item: bool) -> int:
        wanted = exports[of_item, circuit[index].operator.output]
        if index not in wanted:
            wanted.append(index)
        return wanted.index(index)

    def emit(index: int, instruction: int, a: int, b: int) -> None:
        for argument in set(circuit[index].arguments) & set(held):
            if last_use.get(argument) == index or circuit[argument].side != Depends.PAIR:
                del held[argument]
        held[index] = min(set(range(len(held) + 1)) - set(held.values()))
        code.append((instruction, a, b, held[index]))

    def register(index: int) -> int:
        if index not in held:
            of_item = circuit[index].side == Depends.ITEM
            held[index] = min(set(range(len(held) + 1)) - set(held.values()))
            code.append((_ITEM if of_item else _USER, export(index, of_item), 0, held[index]))
        return held[index]

    for index in staged:
        gate = circuit[index]
        if gate.side != Depends.PAIR:
            register(index)
        elif gate.operator is op.LEXICAL:
            emit(index, _LEXICAL, 0, 0)
        elif is_product(circuit, gate):
            user, item = sorted(gate.arguments, key=lambda each: circuit[each].side)
            emit(index, _PRODUCT, export(user, False), export(item, True))
        elif gate.operator is L1_OF_TERMS:
            triples = np.reshape(gate.arguments, (-1, 3)).tolist()
            if len(triples) > _TERMS[-1]:
                return None
            terms += [(register(c), export(a, False), export(b, True)) for c, a, b in triples]
            branch = _L1 + bisect.bisect_left(_TERMS, len(triples))
            emit(index, branch, len(terms) - len(triples), len(triples))
        else:
            wires = [register(argument) for argument in gate.arguments]
            emit(index, _ARITHMETIC + _FUNCTIONS.index(gate.operator), wires[0], wires[-1])
    user_side, item_side = (
        _side(circuit, exports[x, Kind.VECTOR], exports[x, Kind.SCALAR]) for x in (False, True)
    )
    too_large = max(len(code), len(terms)) > _STEPS or any(row[3] >= REGISTERS for row in code)
    if user_side is None or item_side is None or too_large:
        return None
    tables = _padded(code, (_STEPS, 4)), _padded(terms, (_STEPS, 3))
    return Plan(user_side, item_side, *tables, np.int32(len(code)))


def _side(circuit: Circuit, vectors: list[int], scalars: list[int]) -> Side | None:
    part, places = leading_to(circuit, vectors + scalars)
    if not _SIDE.fits(part) or len(vectors) > _VECTORS or len(scalars) > _SCALARS:
        return None
    tape, wires = _SIDE.encode(part)
    registers, gains = ([wires[place][column] for place in places] for column in range(2))
    return Side(
        tape,
        _padded(registers[: len(vectors)], (_VECTORS,)),
        _padded(gains[: len(vectors)], (_VECTORS,), np.float32),
        _padded(registers[len(vectors) :], (_SCALARS,)),
    )


def _padded(rows: Sequence[Any], shape: tuple[int, ...], dtype: Any = np.int32) -> Any:
    table = np.zeros(shape, dtype)
    table[: len(rows)] = np.reshape(rows, (-1, *shape[1:]))
    return table


def _run_sides(plan: Plan, params: FormulaParams, query: Query, floats: int) -> list[Any]:
    """The users' vectors and scalars, then the items', with the rows last. One loop runs both."""
    (users, dimensions), items = query.users.shape, len(query.items)
    size = min(max(users, items), max(1, floats // (_ROW_REGISTERS * dimensions)))
    first_item = -(-users // size) * size

    def blocks(of_users: Array, of_items: Array) -> Array:
        padded = [jnp.pad(x, [(0, -len(x) % size), (0, 0)]) for x in (of_users, of_items)]
        return jnp.concatenate(padded).reshape(-1, size, of_items.shape[1])

    def run(block: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        of_items, rows, features = block
        side = jax.tree.map(functools.partial(jnp.where, of_items), plan.item, plan.user)
        vectors, scalars = interpreter.run(_SIDE, side.tape, params, rows, rows, features)
        return vectors[side.vectors] * side.gains[:, None, None], scalars[side.scalars]

    rows = blocks(query.users, query.items)
    features = blocks(jnp.zeros((users, query.features.shape[1])), query.features)
    found = jax.lax.map(run, (jnp.arange(len(rows)) * size >= first_item, rows, features))
    joined = [jnp.moveaxis(x, 0, -2).reshape(*x.shape[1:-1], -1) for x in found]
    return [[x[..., :users] for x in joined], [x[..., first_item:][..., :items] for x in joined]]


def score_rows(
    plan: Plan, params: FormulaParams, query: Query, floats: int
) -> tuple[Callable[..., Array], tuple[Array, ...]]:
    """A function from some users' rows to all their scores, and the arrays that have those rows."""
    of_users, (item_vectors, item_scalars) = _run_sides(plan, params, query, floats)
    code, terms = jnp.asarray(plan.code), jnp.asarray(plan.terms)

    def rows(user_vectors: Array, user_scalars: Array, lexical: Array | float = 0.0) -> Array:
        shape = len(user_vectors), len(query.items)

        def l1(room: int, held: Array, first: Array, count: Array) -> Array:
            c, a, b = terms[first + jnp.minimum(jnp.arange(room), count - 1)].T
            of_user = user_vectors[:, a] * (jnp.arange(room) < count)[:, None]
            return l1_of_terms(held[c], of_user.transpose(1, 2, 0), item_vectors[b])

        branches: list[Callable[..., Array]] = [
            lambda _, a, b: user_vectors[:, a] @ item_vectors[b],
            lambda _, a, b: jnp.broadcast_to(user_scalars[:, a, None], shape),
            lambda _, a, b: jnp.broadcast_to(item_scalars[a], shape),
            lambda _, a, b: jnp.broadcast_to(jnp.float32(lexical), shape),
            *(functools.partial(l1, room) for room in _TERMS),
            *(functools.partial(_arithmetic, operator) for operator in _FUNCTIONS),
        ]

        def step(index: Array, held: Array) -> Array:
            instruction, a, b, target = code[index]
            value = jax.lax.switch(instruction, branches, held, a, b)
            return jax.lax.dynamic_update_index_in_dim(held, value, target, 0)

        held = jax.lax.fori_loop(0, plan.length, step, jnp.zeros((REGISTERS, *shape)))
        return held[code[plan.length - 1, 3]]

    return rows, tuple(jnp.moveaxis(each, -1, 0) for each in of_users)


def l1_of_terms(
    coefficients: Float[Array, "terms users items"],
    users: Float[Array, "terms dim users"],
    items: Float[Array, "terms dim items"],
) -> Float[Array, "users items"]:
    """Elementwise over the scores, a few dimensions at a time, so that no pair has a vector."""
    room = [(0, 0), (0, -users.shape[1] % _DIMENSIONS_AT_ONCE), (0, 0)]
    blocks = [
        jnp.pad(x, room).reshape(len(x), -1, _DIMENSIONS_AT_ONCE, x.shape[-1]).swapaxes(0, 1)
        for x in (users, items)
    ]

    def add(total: Array, block: list[Array]) -> tuple[Array, None]:
        for dimension in range(_DIMENSIONS_AT_ONCE):
            terms = zip(coefficients, *(x[:, dimension] for x in block), strict=True)
            total += jnp.abs(functools.reduce(jnp.add, (c * a[:, None] * b for c, a, b in terms)))
        return total, None

    return jax.lax.scan(add, jnp.zeros(coefficients.shape[1:]), blocks)[0]


def _arithmetic(operator: Operator, held: Array, *registers: Array) -> Array:
    assert operator.apply is not None
    return operator.apply(*(held[each] for each in registers[: len(operator.inputs)]))
