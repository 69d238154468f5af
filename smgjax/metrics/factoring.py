"""Rewrites a circuit so that a full ranking needs matrix products, not a vector for each pair.

Every vector in a formula is a sum of terms `c · a ∘ b`, where `a` depends on the user alone, `b`
on the item alone, and `c` is a scalar. The inner product of two such sums is a sum of scalar
multiples of `dot(a, b)`, and over all users and items each of those is one matrix product. An L1
norm does not distribute over a sum. The kernels build the vector under it for each pair, and pure
JAX adds up its terms a dimension at a time.
"""

import contextlib
import itertools
from collections.abc import Container, Iterable

from smgjax.metrics import operators as op
from smgjax.metrics.circuit import Builder, Circuit, Gate, leading_to
from smgjax.metrics.tree import Depends, Kind, Operator

MAX_GATES = 1024
MAX_TERMS = 16

_CANCELLED = 1e-4
_ALARM = 1e30
_L1 = op.L1_NORM, op.L1_DISTANCE

Terms = dict[tuple[int, ...], int]
"""A vector as a sum. Each key lists the one-sided vectors whose elementwise product is a term, and
its value is the wire of that term's coefficient."""

L1_OF_TERMS = Operator("l1_of_terms", (), Kind.SCALAR)
"""The L1 norm of a sum. Its arguments are each term's `c`, `a` and `b` in turn."""


class _CannotFactorError(Exception):
    pass


def is_product(circuit: Circuit, gate: Gate) -> bool:
    """Whether a gate is the inner product of a user's vector and an item's."""
    sides = {circuit[argument].side for argument in gate.arguments}
    return gate.operator is op.DOT and sides == {Depends.USER, Depends.ITEM}


def needs_pair_vectors(circuit: Circuit) -> bool:
    """Whether anything but a matrix product reads a vector for each pair."""
    return any(
        gate.side == Depends.PAIR
        and Kind.VECTOR in gate.operator.inputs
        and not is_product(circuit, gate)
        for gate in circuit
    )


def factor(circuit: Circuit, *, guarded: bool = False) -> Circuit:
    """The form of an expanded circuit that is cheapest to rank with; it may be the circuit itself.

    The forms are equal in exact arithmetic. In float32, a factored distance between two close,
    long vectors loses digits, so the ranker checks its leading items against the original.

    Dividing by such a distance can drop the best item out of the lead altogether. A `guarded` form
    gives a huge score to any pair whose divisor has cancelled, so that the ranker looks at it.
    """
    return forms(circuit, guarded=guarded)[0]


def forms(circuit: Circuit, *, guarded: bool, open_norms: bool = False) -> list[Circuit]:
    """All that `factor` chooses among, the cheapest first. `open_norms` allows `L1_OF_TERMS`."""
    found, divisors = [circuit], _divisors(circuit) if guarded else ()
    for split_sums in (False, True):
        with contextlib.suppress(_CannotFactorError):
            form = _Factoring(split_sums, open_norms).rewrite(circuit, divisors)
            found += [form] * (len(form) <= MAX_GATES)
    return sorted(found, key=_cost)


def _divisors(circuit: Circuit) -> set[int]:
    """The gates that reach a divisor or the base of a power through scalar arithmetic."""
    found: set[int] = set()
    for index, gate in reversed(list(enumerate(circuit))):
        if index in found and gate.operator.output is Kind.SCALAR:
            found.update(gate.arguments)
        elif gate.operator in (op.DIVIDE, op.POWER):
            found.add(gate.arguments[gate.operator is op.DIVIDE])
    return found


def _cost(circuit: Circuit) -> float:
    """The time for one pair, in matrix products."""

    def cost(gate: Gate) -> float:
        if is_product(circuit, gate):
            return 1.0
        if gate.operator is L1_OF_TERMS:
            return len(gate.arguments) / 3
        return 3.0 if Kind.VECTOR in gate.operator.inputs else 0.05

    return sum(cost(gate) for gate in circuit if gate.side == Depends.PAIR)


class _Factoring:
    """One rewriting. `split_sums` also opens sums such as `u + ones`, to share more products."""

    def __init__(self, split_sums: bool, open_norms: bool) -> None:
        self._split_sums, self._opened_norms = split_sums, _L1 if open_norms else ()
        self._build = Builder(expand=True)
        self._terms: dict[int, Terms] = {}

    def rewrite(self, circuit: Circuit, guarded: Container[int]) -> Circuit:
        build = self._build
        wires: list[int] = []
        alarms: list[int] = []
        for index, gate in enumerate(circuit):
            arguments = [wires[each] for each in gate.arguments]
            if not arguments:
                wires.append(build.add(gate))
            elif gate.operator is op.DOT and gate.side == Depends.PAIR:
                left, right = map(self._sum, arguments)
                wires.append(self._inner(left, right))
                if index in guarded and min(len(left), len(right)) > 1:
                    alarms += [self._alarm(self._sum(each)) for each in dict.fromkeys(arguments)]
            elif gate.operator in self._opened_norms and gate.side == Depends.PAIR:
                wires.append(self._l1(*arguments))
            else:
                wires.append(build(gate.operator, *arguments))
        score = wires[-1]
        if alarms:
            alarm = build(op.TIMES, self._total(alarms), build(op.NUMBER, _ALARM))
            score = build(op.PLUS, score, alarm)
        return leading_to(build.gates, [score])[0]

    def _alarm(self, vector: Terms) -> int:
        """Zero, unless the vector is far shorter than its terms. The root of a negative is zero."""
        build = self._build
        share: Terms = {(): build(op.NUMBER, _CANCELLED)}
        terms = [dict([term]) for term in vector.items()]
        least = self._total(self._inner(self._product(share, term), term) for term in terms)
        return build(op.SQRT, build(op.MINUS, least, self._inner(vector, vector)))

    def _inner(self, left: Terms, right: Terms) -> int:
        build = self._build

        def term(factors: tuple[int, ...], coefficient: int) -> int:
            return build(op.TIMES, coefficient, build(op.DOT, *self._sides(factors)))

        return self._total(itertools.starmap(term, self._product(left, right).items()))

    def _l1(self, vector: int, *subtracted: int) -> int:
        build, parts = self._build, (self._sum(vector), *map(self._negated, subtracted))
        terms = self._collected([term for part in parts for term in part.items()])
        wires = [wire for factors, c in terms.items() for wire in (c, *self._sides(factors))]
        if build.gates[norm := build(L1_OF_TERMS, *wires)].side == Depends.PAIR:
            return norm
        total = build(op.SCALE, build(op.ONES), build(op.NUMBER, 0.0))  # A side has cancelled.
        for factors, c in terms.items():
            total = build(op.ADD, total, build(op.SCALE, self._multiplied(list(factors)), c))
        return build(op.L1_NORM, total)

    def _sides(self, factors: tuple[int, ...]) -> tuple[int, int]:
        """A term's `a` and `b`."""
        items = [each for each in factors if self._build.gates[each].side == Depends.ITEM]
        return self._multiplied([x for x in factors if x not in items]), self._multiplied(items)

    def _total(self, wires: Iterable[int]) -> int:
        total = None
        for wire in wires:
            total = wire if total is None else self._build(op.PLUS, total, wire)
        return self._build(op.NUMBER, 0.0) if total is None else total

    def _multiplied(self, factors: list[int]) -> int:
        product = self._build(op.ONES)
        for each in factors:
            product = self._build(op.HADAMARD, product, each)
        return product

    def _sum(self, wire: int) -> Terms:
        if wire not in self._terms:
            self._terms[wire] = self._opened(wire)
        return self._terms[wire]

    def _opened(self, wire: int) -> Terms:
        gate, build = self._build.gates[wire], self._build
        splits = self._split_sums or gate.side == Depends.PAIR
        match gate.operator, gate.arguments:
            case op.ONES, _:
                return {(): build(op.NUMBER, 1.0)}
            case op.SCALE, (vector, scalar):
                return self._product(self._sum(vector), {(): scalar})
            case op.NEG, (vector,):
                return self._negated(vector)
            case op.HADAMARD, (left, right):
                return self._product(self._sum(left), self._sum(right))
            case op.ADD, (left, right) if splits:
                return self._collected([*self._sum(left).items(), *self._sum(right).items()])
            case op.SUB, (left, right) if splits:
                return self._collected([*self._sum(left).items(), *self._negated(right).items()])
        if gate.side == Depends.PAIR:
            raise _CannotFactorError  # A user's operator, of which nothing is known.
        return {(wire,): build(op.NUMBER, 1.0)}

    def _negated(self, wire: int) -> Terms:
        return self._product(self._sum(wire), {(): self._build(op.NUMBER, -1.0)})

    def _product(self, left: Terms, right: Terms) -> Terms:
        return self._collected(
            [
                (tuple(sorted(a + b)), self._build(op.TIMES, c, d))
                for (a, c), (b, d) in itertools.product(left.items(), right.items())
            ]
        )

    def _collected(self, terms: list[tuple[tuple[int, ...], int]]) -> Terms:
        total: Terms = {}
        for factors, coefficient in terms:
            if factors in total:
                coefficient = self._build(op.PLUS, total[factors], coefficient)
            total[factors] = coefficient
        if len(total) > MAX_TERMS or any(len(factors) > MAX_TERMS for factors in total):
            raise _CannotFactorError
        return {key: wire for key, wire in total.items() if self._build.number(wire) != 0.0}
