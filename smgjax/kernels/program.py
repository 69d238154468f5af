"""A circuit as the arrays that the kernels read."""

from typing import Any, NamedTuple

import numpy as np

from smgjax.metrics import operators as op
from smgjax.metrics.circuit import Circuit
from smgjax.metrics.factoring import MAX_GATES
from smgjax.metrics.tree import Kind

_CODES = {operator: code for code, operator in enumerate(op.PRIMITIVES)}
_END = len(_CODES)


class Program(NamedTuple):
    """Every formula has the same shapes, so a new one compiles nothing.

    Attributes:
        gates: A row for each gate, laid out as `Gate` in `csrc/gates.h`.
    """

    gates: Any
    constants: Any


def to_program(circuit: Circuit) -> Program:
    """Encodes a circuit of primitives."""
    gates = np.full((MAX_GATES, 6), _END, np.int32)
    constants = np.zeros(MAX_GATES, np.float32)
    for index, (operator, arguments, depends, constant, slot) in enumerate(circuit):
        wires = arguments or (op.FEATURES.index(operator) if operator in op.FEATURES else slot,)
        is_vector = operator.output is Kind.VECTOR
        gates[index] = _CODES[operator], wires[0], wires[-1], len(arguments), depends, is_vector
        with np.errstate(over="ignore"):
            constants[index] = constant
    return Program(gates, constants)
