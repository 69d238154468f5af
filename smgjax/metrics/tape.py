"""Formulas as data: a circuit in arrays of fixed size, and one JAX function that runs any of them.

The interpreter is built from an operator table, so it runs a user's operators like the others.
Under `vmap` each instruction computes every operator and selects one. The backward pass is written
out for that reason: it selects among finished gradients, so that a NaN in an operator that was not
chosen cannot leak into the one that was.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from smgjax.errors import SmgjaxError
from smgjax.metrics import operators as op
from smgjax.metrics.circuit import Circuit
from smgjax.metrics.tracing import MAX_LEARNED, FormulaParams
from smgjax.metrics.tree import Kind, Operator

Registers = tuple[Array, Array]
"""The vectors and the scalars of a run, each stacked on a first axis."""


class Tape(NamedTuple):
    """An encoded circuit. Instruction i writes the i-th register after the leaves.

    Attributes:
        code: For each instruction, its operator and the registers of its two arguments.
        slots: For each constant, its place in `FormulaParams.offsets`, or past the end.
        result: The scalar register of the last gate.
    """

    code: Any
    length: Any
    constants: Any
    slots: Any
    result: Any


@dataclasses.dataclass(frozen=True)
class Machine:
    """Runs circuits of up to `capacity` operations over these operators.

    With `lockstep`, every tape takes `capacity` steps, so that no loop depends on the data.
    """

    operators: tuple[Operator, ...]
    capacity: int
    lockstep: bool = False

    @property
    def functions(self) -> list[Operator]:
        return [operator for operator in self.operators if operator.inputs]

    def fits(self, circuit: Circuit) -> bool:
        operations = sum(bool(gate.arguments) for gate in circuit)
        constants = sum(gate.operator in (op.NUMBER, op.LEARNED) for gate in circuit)
        return operations <= self.capacity and constants <= self.capacity + 1

    def encode(self, circuit: Circuit) -> tuple[Tape, list[int]]:
        """The tape of a circuit that fits, and the register of each gate."""
        if not self.fits(circuit):
            raise SmgjaxError(f"The formula has more than {self.capacity} operations.")
        for gate in circuit:
            if gate.arguments and gate.operator not in self.operators:
                raise SmgjaxError(f"The operator {gate.operator.name} is not in this language.")
        code = np.zeros((self.capacity, 3), np.int32)
        constants = np.zeros(self.capacity + 1, np.float32)
        slots = np.full(self.capacity + 1, MAX_LEARNED, np.int32)
        registers: list[int] = []
        length = used = 0
        for gate in circuit:
            if gate.arguments:
                wires = [registers[argument] for argument in gate.arguments]
                code[length] = self.functions.index(gate.operator), wires[0], wires[-1]
                registers.append(self._leaves(gate.operator.output) + length)
                length += 1
            elif gate.operator in op.VECTOR_LEAVES:
                registers.append(op.VECTOR_LEAVES.index(gate.operator))
            elif gate.operator in op.FEATURES:
                registers.append(op.FEATURES.index(gate.operator))
            else:
                with np.errstate(over="ignore"):
                    constants[used] = gate.constant
                slots[used] = gate.slot if gate.operator is op.LEARNED else MAX_LEARNED
                registers.append(len(op.FEATURES) + used)
                used += 1
        result = np.int32(registers[-1] if registers else 0)
        return Tape(code, np.int32(length), constants, slots, result), registers

    def score(
        self,
        tape: Tape,
        params: FormulaParams,
        u: Float[Array, "*#pairs dim"],
        v: Float[Array, "*#pairs dim"],
        features: Float[Array, "*#pairs features"],
    ) -> Float[Array, "*pairs"]:
        """The formula's value. Differentiable in reverse mode."""
        return _result(self, tape, self._load(tape, params, u, v, features))

    def run(
        self, tape: Tape, params: FormulaParams, u: Array, v: Array, features: Array
    ) -> Registers:
        """Every register, once the tape has run."""
        return self._forward(tape, self._load(tape, params, u, v, features))

    def _leaves(self, kind: Kind) -> int:
        if kind is Kind.VECTOR:
            return len(op.VECTOR_LEAVES)
        return len(op.FEATURES) + self.capacity + 1

    def _load(
        self, tape: Tape, params: FormulaParams, u: Array, v: Array, features: Array
    ) -> Registers:
        vectors = jnp.stack(jnp.broadcast_arrays(u, v, jnp.ones((), u.dtype), params.weights))
        pairs = vectors.shape[1:-1]
        constants = tape.constants + params.offsets.at[tape.slots].get(mode="fill", fill_value=0)
        absent = jnp.zeros(len(op.FEATURES) - features.shape[-1], features.dtype)
        columns = [
            jnp.broadcast_to(x, (*pairs, x.shape[-1])) for x in (features, absent, constants)
        ]
        return vectors, jnp.moveaxis(jnp.concatenate(columns, axis=-1), -1, 0)

    def _forward(self, tape: Tape, leaves: Registers) -> Registers:
        branches = [_branch(operator) for operator in self.functions]

        def step(index: Array, registers: Registers) -> Registers:
            code, a, b = jnp.asarray(tape.code)[index]
            results = jax.lax.switch(code, branches, _read(registers, a), _read(registers, b))
            return jax.tree.map(
                lambda file, start, value: file.at[len(start) + index].set(value),
                *(registers, leaves, results),
            )

        def room(file: Array) -> Array:
            return jnp.pad(file, [(0, self.capacity)] + [(0, 0)] * (file.ndim - 1))

        return jax.lax.fori_loop(0, self._steps(tape), step, jax.tree.map(room, leaves))

    def _backward(self, tape: Tape, registers: Registers, slope: Array) -> Registers:
        branches = [_branch_gradient(operator) for operator in self.functions]
        starts = self._leaves(Kind.VECTOR), self._leaves(Kind.SCALAR)

        def step(done: Array, slopes: Registers) -> Registers:
            index = self._steps(tape) - 1 - done
            code, a, b = jnp.asarray(tape.code)[index]
            above = slopes[0][starts[0] + index], slopes[1][starts[1] + index]
            below = jax.lax.switch(code, branches, _read(registers, a), _read(registers, b), above)
            for register, shares in zip((a, b), below, strict=True):
                slopes = jax.tree.map(
                    lambda file, share, register=register: _credit(
                        file, register, jnp.where(index < tape.length, share, 0)
                    ),
                    *(slopes, shares),
                )
            return slopes

        vectors, scalars = jax.tree.map(jnp.zeros_like, registers)
        slopes = vectors, scalars.at[tape.result].set(slope)
        vectors, scalars = jax.lax.fori_loop(0, self._steps(tape), step, slopes)
        return vectors[: starts[0]], scalars[: starts[1]]

    def _steps(self, tape: Tape) -> Any:
        return self.capacity if self.lockstep else tape.length


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _result(machine: Machine, tape: Tape, leaves: Registers) -> Array:
    return _result_forward(machine, tape, leaves)[0]


def _result_forward(machine: Machine, tape: Tape, leaves: Registers) -> tuple[Array, Any]:
    registers = machine._forward(tape, leaves)
    return registers[1][tape.result], (tape, registers)


_result.defvjp(
    _result_forward, lambda machine, saved, slope: (None, machine._backward(*saved, slope))
)


def _read(registers: Registers, index: Array) -> Registers:
    """The register of that number in each file. An operator uses the one of the kind it takes."""
    return jax.tree.map(lambda file: jax.lax.dynamic_index_in_dim(file, index, 0, False), registers)


def _credit(file: Array, index: Array, share: Array) -> Array:
    total = jax.lax.dynamic_index_in_dim(file, index, 0, False) + share
    return jax.lax.dynamic_update_index_in_dim(file, total, index, 0)


def _branch(operator: Operator) -> Callable[[Registers, Registers], Registers]:
    kinds = (*operator.inputs, *[Kind.SCALAR] * operator.constant)

    def branch(a: Registers, b: Registers) -> Registers:
        assert operator.apply is not None
        value = operator.apply(
            *(x[kind is Kind.SCALAR] for x, kind in zip((a, b), kinds, strict=False))
        )
        if operator.output is Kind.VECTOR:
            return value, jnp.zeros_like(a[1])
        return jnp.zeros_like(a[0]), value

    return branch


def _branch_gradient(operator: Operator) -> Callable[..., tuple[Registers, Registers]]:
    return lambda a, b, slope: jax.vjp(_branch(operator), a, b)[1](slope)
