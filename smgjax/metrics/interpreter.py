"""One JAX function that runs any tape, with its gradient.

A stage's loop is as long as the formula, or under `vmap` as the longest formula of the group.
There each branch is computed and one is selected. The backward pass is written out for that
reason: it selects among finished gradients, so that a NaN in an instruction that was not chosen
cannot leak into the one that was.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap
from jaxtyping import Array, Float

from smgjax.metrics import operators as op
from smgjax.metrics.instructions import Instruction
from smgjax.metrics.numerics import inner, repeat_to
from smgjax.metrics.tape import Machine, Tape
from smgjax.metrics.tracing import FormulaParams
from smgjax.metrics.tree import Kind

Registers = tuple[Array, Array]
"""The vectors, as registers × dimensions × pairs, and the scalars, as registers × pairs."""

_KINDS = Kind.VECTOR, Kind.SCALAR
_CACHED_FLOATS = 2**13
"""On a CPU, pairs are run in blocks whose registers are this large, and so stay in its cache."""


def score(
    machine: Machine,
    tape: Tape,
    params: FormulaParams,
    u: Float[Array, "*#pairs dim"],
    v: Float[Array, "*#pairs dim"],
    features: Float[Array, "*#pairs features"],
) -> Float[Array, "*pairs"]:
    """The formula's value. It can be differentiated once."""
    return _score(machine, tape, _constants(tape, params), params.weights, u, v, features)


def run(
    machine: Machine,
    tape: Tape,
    params: FormulaParams,
    u: Float[Array, "pairs dim"],
    v: Float[Array, "pairs dim"],
    features: Float[Array, "pairs features"],
) -> Registers:
    """Every register, once the tape has run."""
    return _forward(machine, tape, _constants(tape, params), params.weights, u, v, features)


def _constants(tape: Tape, params: FormulaParams) -> Array:
    return tape.constants + params.offsets.at[tape.slots].get(mode="fill", fill_value=0)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _score(machine: Machine, tape: Tape, constants: Array, weights: Array, *pairs: Array) -> Array:
    def block(*pairs: Array) -> Array:
        return _read(_forward(machine, tape, constants, weights, *pairs)[1], tape.result)

    return _in_blocks(block, *pairs)


@_score.defjvp
def _score_jvp(machine: Machine, primals: Any, tangents: Any) -> tuple[Array, Array]:
    """A pair has one score, so its whole gradient is found while its registers are at hand."""
    tape, constants, weights, *pairs = primals
    _, *tangents = tangents
    used = op.LEARNED in machine.operators, op.WEIGHTS in machine.operators, True, True, True

    def block(u: Array, v: Array, features: Array) -> tuple[Array, list[Array]]:
        registers = _forward(machine, tape, constants, weights, u, v, features)
        vectors, scalars = _backward(machine, tape, registers)
        of_u, of_v, _, of_weights = vectors[: len(op.VECTOR_LEAVES)]
        of_constants = scalars[len(op.FEATURES) :][: len(constants)]
        grads = of_constants, of_weights, of_u, of_v, scalars[: features.shape[-1]]
        return _read(registers[1], tape.result), [x.T for x in _those(used, grads)]

    scores, grads = _in_blocks(block, *pairs)
    terms = zip(grads, _those(used, tangents), strict=True)
    changes = (inner(grad, repeat_to(tangent, grad.shape)) for grad, tangent in terms)
    return scores, functools.reduce(jnp.add, changes)


def _those(used: tuple[bool, ...], arrays: Any) -> list[Array]:
    return [array for array, keep in zip(arrays, used, strict=True) if keep]


def _in_blocks(function: Callable[..., Any], *arrays: Array) -> Any:
    """Maps over the pairs that the arrays broadcast to, with no copy of what is broadcast."""
    shape = jnp.broadcast_shapes(*(array.shape[:-1] for array in arrays))
    pairs = math.prod(shape)
    most = max(16, _CACHED_FLOATS // arrays[0].shape[-1])
    if pairs <= most or jax.default_backend() != "cpu":
        flat = (jnp.broadcast_to(x, (*shape, x.shape[-1])).reshape(pairs, -1) for x in arrays)
        return jax.tree.map(lambda x: x.reshape(shape + x.shape[1:]), function(*flat))

    def rows(array: Array) -> Array:
        own = jnp.arange(math.prod(array.shape[:-1])).reshape(array.shape[:-1])
        return jnp.pad(jnp.broadcast_to(own, shape).ravel(), (0, -pairs % most)).reshape(-1, most)

    def block(indices: list[Array]) -> Any:
        tables = (array.reshape(-1, array.shape[-1]) for array in arrays)
        return function(*(jnp.take(x, i, 0, mode="clip") for x, i in zip(tables, indices)))  # noqa: B905

    def joined(blocks: Array) -> Array:
        return blocks.reshape(-1, *blocks.shape[2:])[:pairs].reshape(shape + blocks.shape[2:])

    return jax.tree.map(joined, jax.lax.map(block, [rows(array) for array in arrays]))


def _forward(
    machine: Machine,
    tape: Tape,
    constants: Array,
    weights: Array,
    u: Array,
    v: Array,
    features: Array,
) -> Registers:
    vectors = jnp.stack(jnp.broadcast_arrays(u.T, v.T, jnp.ones((), u.dtype), weights[:, None]))
    features = jnp.pad(features.T, [(0, len(op.FEATURES) - features.shape[-1]), (0, 0)])
    scalars = jnp.vstack([features, jnp.broadcast_to(constants[:, None], (len(constants), len(u)))])
    registers: Any = tuple(
        jnp.zeros((machine.first_register(kind, len(machine.stages)), *x.shape[1:]), u.dtype)
        .at[: len(x)]
        .set(x)
        for kind, x in zip(_KINDS, (vectors, scalars), strict=True)
    )
    for stage in range(len(machine.stages)):
        step = functools.partial(_step, machine, tape, stage)
        registers = jax.lax.fori_loop(0, _longest(tape.lengths[stage]), step, registers)
    return registers


def _step(machine: Machine, tape: Tape, stage: int, index: Array, registers: Registers) -> Any:
    instructions = machine.stages[stage]
    (code, mode, *sources), gains = _line(tape, stage, index)
    written = [kind for kind in _KINDS if any(each.output is kind for each in instructions)]

    def branch(instruction: Instruction) -> list[Array]:
        arguments = _arguments(instruction, registers, sources)
        value = instruction.apply(mode, gains, *arguments)
        return [value if x is instruction.output else _zero(registers, x) for x in written]

    values = jax.lax.switch(code, [functools.partial(branch, each) for each in instructions])
    for kind, value in zip(written, values, strict=True):
        registers = _write(registers, kind, machine.first_register(kind, stage) + index, value)
    return registers


def _backward(machine: Machine, tape: Tape, registers: Registers) -> Registers:
    """The gradient of each pair's score in each register."""
    vectors, scalars = jax.tree.map(jnp.zeros_like, registers)
    grads: Any = vectors, scalars + (jnp.arange(len(scalars)) == tape.result)[:, None]
    for stage in reversed(range(len(machine.stages))):
        steps = _longest(tape.lengths[stage])

        def step(done: Array, grads: Registers, stage: int = stage, steps: Array = steps) -> Any:
            return _step_back(machine, tape, registers, stage, steps - 1 - done, grads)

        grads = jax.lax.fori_loop(0, steps, step, grads)
    return grads


def _step_back(
    machine: Machine, tape: Tape, registers: Registers, stage: int, index: Array, grads: Registers
) -> Registers:
    instructions, is_due = machine.stages[stage], index < tape.lengths[stage]
    (code, mode, *sources), gains = _line(tape, stage, index)
    read = list(dict.fromkeys(pair for each in instructions for pair in enumerate(each.inputs)))

    def branch(instruction: Instruction) -> list[Array]:
        kind, arguments = instruction.output, _arguments(instruction, registers, sources)
        above = _read(grads[_KINDS.index(kind)], machine.first_register(kind, stage) + index)
        _, pull = jax.vjp(functools.partial(instruction.apply, mode, gains), *arguments)
        shares = dict(zip(enumerate(instruction.inputs), pull(above), strict=True))
        return [shares.get(pair, _zero(grads, pair[1])) for pair in read]

    def idle() -> list[Array]:
        return [_zero(grads, kind) for _, kind in read]

    branches: list[Any] = [idle, *(functools.partial(branch, each) for each in instructions)]
    shares = jax.lax.switch(jnp.where(is_due, 1 + code, 0), branches)
    for (place, kind), share in zip(read, shares, strict=True):
        # The branch keeps XLA from fusing this read with an earlier write, which copies the file.
        file, source = grads[_KINDS.index(kind)], sources[place]
        total = jax.lax.cond(is_due, _credited, lambda f, i, _: _read(f, i), file, source, share)
        grads = _write(grads, kind, source, total)
    return grads


def _credited(file: Array, register: Array, share: Array) -> Array:
    return _read(file, register) + share


def _line(tape: Tape, stage: int, index: Array) -> tuple[Any, Array]:
    return _read(jnp.asarray(tape.code)[stage], index), _read(jnp.asarray(tape.gains)[stage], index)


def _arguments(instruction: Instruction, registers: Registers, sources: list[Array]) -> list[Array]:
    kinds = enumerate(instruction.inputs)
    return [_read(registers[_KINDS.index(kind)], sources[place]) for place, kind in kinds]


def _zero(registers: Registers, kind: Kind) -> Array:
    file = registers[_KINDS.index(kind)]
    return jnp.zeros(file.shape[1:], file.dtype)


def _read(file: Array, index: Array) -> Array:
    return jax.lax.dynamic_index_in_dim(file, index, 0, False, allow_negative_indices=False)


def _write(registers: Registers, kind: Kind, index: Array, value: Array) -> Registers:
    file = jax.lax.dynamic_update_index_in_dim(
        registers[_KINDS.index(kind)], value, index, 0, allow_negative_indices=False
    )
    return (file, registers[1]) if kind is Kind.VECTOR else (registers[0], file)


@custom_vmap
def _longest(length: Array) -> Array:
    """A loop's length. Under `vmap` it is the same for all, so that the loop needs no masks."""
    return length


_longest.def_vmap(lambda _, __, lengths: (_longest(lengths.max(axis=0)), False))
