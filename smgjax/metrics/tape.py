"""Formulas as data: a circuit in arrays of one size, whatever the formula.

A tape has up to three stages: one makes vectors, the next turns them into scalars, and the last
does arithmetic on those. So a formula pays for vectors only in the instructions that read them.
"""

import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np

from smgjax.errors import SmgjaxError
from smgjax.metrics import operators as op
from smgjax.metrics.circuit import Circuit, Gate, survives_float32
from smgjax.metrics.instructions import COMBINE, SHARED, Encoding, Instruction, alone
from smgjax.metrics.tracing import MAX_LEARNED
from smgjax.metrics.tree import Kind, Operator

Stage = tuple[Instruction, ...]


class Tape(NamedTuple):
    """An encoded circuit.

    Attributes:
        code: Stages × capacity × (instruction, mode, and the registers of two arguments).
        gains: What each of those arguments is multiplied by, if it is a vector.
        lengths: How many instructions each stage has.
        slots: For each constant, its place in `FormulaParams.offsets`, or past the end.
        result: The scalar register of the last gate.
    """

    code: Any
    gains: Any
    lengths: Any
    constants: Any
    slots: Any
    result: Any


class Wire(NamedTuple):
    """A gate's value is what a register holds, times the gain."""

    register: int
    gain: float = 1.0


@dataclasses.dataclass(frozen=True)
class Machine:
    """The layout of tapes of up to `capacity` operations over these operators.

    Attributes:
        expanded: Whether `scale` may multiply by any scalar, as it does in an expanded circuit.
    """

    operators: tuple[Operator, ...]
    capacity: int
    expanded: bool = False

    @functools.cached_property
    def encodings(self) -> dict[Operator, Encoding]:
        folded = (op.NEG,) if self.expanded else (op.NEG, op.SCALE)
        functions = [each for each in self.operators if each.inputs and each not in folded]
        return {op.ADD: SHARED[op.ADD]} | {x: SHARED.get(x) or alone(x) for x in functions}

    @functools.cached_property
    def stages(self) -> tuple[Stage, ...]:
        """There is only one if an operator takes a vector with a scalar, or makes one of it."""
        every = tuple(dict.fromkeys(each.instruction for each in self.encodings.values()))
        mixes = any(
            Kind.SCALAR in each.inputs and Kind.VECTOR in (*each.inputs, each.output)
            for each in self.encodings
        )
        if self.expanded or mixes:
            return (every,)
        order = (Kind.VECTOR,) * 2, (Kind.VECTOR, Kind.SCALAR), (Kind.SCALAR,) * 2
        stages = (tuple(x for x in every if (x.inputs[0], x.output) == kinds) for kinds in order)
        return tuple(filter(None, stages))

    def first_register(self, kind: Kind, stage: int) -> int:
        """Instruction i of a stage writes the i-th register from here. The leaves come first."""
        earlier = sum(any(x.output is kind for x in each) for each in self.stages[:stage])
        constants = self.capacity + 1
        leaves = len(op.VECTOR_LEAVES) if kind is Kind.VECTOR else len(op.FEATURES) + constants
        return leaves + earlier * self.capacity

    def fits(self, circuit: Circuit) -> bool:
        operations = sum(bool(gate.arguments) for gate in circuit)
        constants = sum(gate.operator in (op.NUMBER, op.LEARNED) for gate in circuit)
        return operations <= self.capacity and constants <= self.capacity + 1

    def encode(self, circuit: Circuit) -> tuple[Tape, list[Wire]]:
        """The tape of a circuit that fits, and the wire of each gate."""
        if not self.fits(circuit):
            raise SmgjaxError(f"The formula has more than {self.capacity} operations.")
        for gate in circuit:
            if gate.arguments and gate.operator not in self.operators:
                raise SmgjaxError(f"The operator {gate.operator.name} is not in this language.")
        writer = _Writer(self, circuit)
        for gate in circuit:
            writer.wires.append(writer.operation(gate) if gate.arguments else writer.leaf(gate))
        result = np.int32(writer.wires[-1].register if circuit else 0)
        return writer.tape._replace(result=result), writer.wires


class _Writer:
    """Fills one tape, a gate at a time."""

    def __init__(self, machine: Machine, circuit: Circuit) -> None:
        shape, constants = (len(machine.stages), machine.capacity), machine.capacity + 1
        self._machine, self._circuit, self._constants = machine, circuit, 0
        self.wires: list[Wire] = []
        self.tape = Tape(
            code=np.zeros((*shape, 4), np.int32),
            gains=np.zeros((*shape, 2)),
            lengths=np.zeros(shape[0], np.int32),
            constants=np.zeros(constants, np.float32),
            slots=np.full(constants, MAX_LEARNED, np.int32),
            result=None,
        )

    def leaf(self, gate: Gate) -> Wire:
        for leaves in op.VECTOR_LEAVES, op.FEATURES:
            if gate.operator in leaves:
                return Wire(leaves.index(gate.operator))
        place, self._constants = self._constants, self._constants + 1
        with np.errstate(over="ignore"):
            self.tape.constants[place] = gate.constant
        if gate.operator is op.LEARNED:
            self.tape.slots[place] = gate.slot
        return Wire(len(op.FEATURES) + place)

    def operation(self, gate: Gate) -> Wire:
        a, b = self.wires[gate.arguments[0]], self.wires[gate.arguments[-1]]
        if gate.operator is op.NEG:
            return Wire(a.register, -a.gain)
        if gate.operator is op.SCALE and self._circuit[gate.arguments[1]].operator is op.NUMBER:
            factor = float(self.tape.constants[b.register - len(op.FEATURES)])
            if not survives_float32(a.gain * factor):
                a = self._emit(Encoding(COMBINE, gain=0.0), a, a)
            return Wire(a.register, a.gain * factor)
        return self._emit(self._machine.encodings[gate.operator], a, b)

    def _emit(self, encoding: Encoding, a: Wire, b: Wire) -> Wire:
        stages, (instruction, mode, gain) = self._machine.stages, encoding
        stage = next(index for index, each in enumerate(stages) if instruction in each)
        place = int(self.tape.lengths[stage])
        self.tape.lengths[stage] += 1
        self.tape.code[stage, place] = stages[stage].index(instruction), mode, a[0], b[0]
        self.tape.gains[stage, place] = a.gain, gain * b.gain
        return Wire(self._machine.first_register(instruction.output, stage) + place)
