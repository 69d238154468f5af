"""A formula as a straight-line program, in which what is computed twice is computed once."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from smgjax.metrics import operators as op
from smgjax.metrics.tree import Depends, Operator, Tree

_COMMUTATIVE = (op.ADD, op.HADAMARD, op.DOT, op.PLUS, op.TIMES)


class Gate(NamedTuple):
    """An operator applied to the results of earlier gates.

    A node's constant is a gate of its own, so here `scale` multiplies by any scalar.

    Attributes:
        constant: The value of a `number`, or the start of a `learned` one.
        slot: For a `learned` number, its place in `FormulaParams.offsets`.
    """

    operator: Operator
    arguments: tuple[int, ...]
    depends: Depends
    constant: float = 0.0
    slot: int = -1

    @property
    def side(self) -> Depends:
        """Whether it changes with the user, the item, the pair or nothing."""
        return self.depends & Depends.PAIR


Circuit = tuple[Gate, ...]
"""Gates in the order in which they run. The last is the score, and every gate leads to it."""


class Builder:
    """Collects gates. Calling it applies an operator, and gives the index of the result."""

    def __init__(self, *, expand: bool) -> None:
        self.gates: list[Gate] = []
        self._indices: dict[Gate, int] = {}
        self._expand = expand

    def __call__(self, operator: Operator, *arguments: int | float) -> int:
        if operator is op.NUMBER:
            return self.add(Gate(operator, (), Depends.NOTHING, float(arguments[0])))
        wires = tuple(map(int, arguments))
        if self._expand and operator.expand is not None:
            return op.expand(operator, self, *wires)
        if self._expand and (shorter := self._shortcut(operator, wires)) is not None:
            return shorter
        depends = operator.depends
        for wire in wires:
            depends |= self.gates[wire].depends
        return self.add(
            Gate(operator, tuple(sorted(wires)) if operator in _COMMUTATIVE else wires, depends)
        )

    def add(self, gate: Gate) -> int:
        if gate not in self._indices:
            self._indices[gate] = len(self.gates)
            self.gates.append(gate)
        return self._indices[gate]

    def number(self, wire: int) -> float | None:
        """The wire's value, if it is a fixed number."""
        gate = self.gates[wire]
        return gate.constant if gate.operator is op.NUMBER else None

    def _shortcut(self, operator: Operator, wires: tuple[int, ...]) -> int | None:
        numbers = [self.number(wire) for wire in wires]
        match operator, numbers:
            case op.TIMES, [float(a), float(b)] if survives_float32(a * b):
                return self(op.NUMBER, a * b)
            case op.PLUS, [float(a), float(b)] if survives_float32(a + b):
                return self(op.NUMBER, a + b)
            case ((op.TIMES | op.SCALE), [_, 1.0]):
                return wires[0]
            case op.TIMES, [1.0, _]:
                return wires[1]
            case op.POWER, [_, 2.0]:
                return self(op.TIMES, wires[0], wires[0])
            case op.TIMES, _ if wires[0] == wires[1] and self.gates[wires[0]].operator is op.SQRT:
                (under,) = self.gates[wires[0]].arguments
                gate = self.gates[under]
                return under if gate.operator is op.DOT and len(set(gate.arguments)) == 1 else None
            case op.L1_NORM, _ if self.gates[wires[0]].operator in (op.ADD, op.SUB):
                a, b = (gate := self.gates[wires[0]]).arguments
                return self(op.L1_DISTANCE, a, b if gate.operator is op.SUB else self(op.NEG, b))
            case op.HADAMARD, _:
                others = [wire for wire in wires if self.gates[wire].operator is not op.ONES]
                return (others or wires)[0] if len(others) < 2 else None
        return None


def survives_float32(number: float) -> bool:
    """Others are not folded, so that they overflow or vanish as they do in the traced formula."""
    return number == 0 or 1.2e-38 < abs(number) < 3.4e38


def to_circuit(tree: Tree, *, expand: bool) -> Circuit:
    """The tree's circuit: over its own operators or, with `expand`, over primitives."""
    build = Builder(expand=expand)
    slots = itertools.count()

    def wire(node: Tree) -> int:
        arguments = [wire(child) for child in node.children]
        if node.constant is None:
            return build(node.operator, *arguments)
        if node.operator is op.LEARNED:
            return build.add(Gate(op.LEARNED, (), Depends.LEARNED, node.constant, next(slots)))
        number = build(op.NUMBER, float(node.constant))
        return build(node.operator, *arguments, number) if arguments else number

    return leading_to(build.gates, [wire(tree)])[0]


def leading_to(gates: Sequence[Gate], outputs: Sequence[int]) -> tuple[Circuit, list[int]]:
    """Only the gates that the outputs need, and where the outputs are among them."""
    needed = set(outputs)
    for index in reversed(range(len(gates))):
        if index in needed:
            needed.update(gates[index].arguments)
    place = {old: new for new, old in enumerate(sorted(needed))}
    circuit = tuple(
        gates[old]._replace(arguments=tuple(place[each] for each in gates[old].arguments))
        for old in place
    )
    return circuit, [place[output] for output in outputs]


def is_primitive(circuit: Circuit) -> bool:
    return all(gate.operator in op.PRIMITIVES for gate in circuit)
