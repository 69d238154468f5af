"""Moves scalar factors out of a circuit's vectors, so that training builds fewer vectors.

`dot(unit(u), neg(v))` then takes two inner products and no vector at all. Only products are
reordered, so unlike factoring this loses no digits.
"""

from smgjax.metrics import operators as op
from smgjax.metrics.circuit import Builder, Circuit, leading_to
from smgjax.metrics.tree import Kind


def hoist(circuit: Circuit) -> Circuit:
    """The same function as an expanded circuit."""
    build = Builder(expand=True)
    one = build(op.NUMBER, 1.0)
    # Each old gate as a wire and a factor that it has yet to be multiplied by.
    parts: list[tuple[int, int]] = []

    def whole(wire: int, factor: int) -> int:
        is_vector = build.gates[wire].operator.output is Kind.VECTOR
        return build(op.SCALE if is_vector else op.TIMES, wire, factor)

    for gate in circuit:
        match gate.operator, [parts[each] for each in gate.arguments]:
            case _, []:
                part = build.add(gate), one
            case op.NEG, [(a, c)]:
                part = a, build(op.TIMES, c, build(op.NUMBER, -1.0))
            case op.SCALE, [(a, c), (scalar, _)]:
                part = a, build(op.TIMES, c, scalar)
            case op.HADAMARD, [(a, c), (b, d)] if one in (c, d):
                part = build(op.HADAMARD, a, b), build(op.TIMES, c, d)
            case op.DOT, [(a, c), (b, d)]:
                part = whole(whole(build(op.DOT, a, b), c), d), one
            case ((op.ADD | op.SUB), [first, (b, d)]) if build.number(d) == -1:
                part = build(op.SUB if gate.operator is op.ADD else op.ADD, whole(*first), b), one
            case operator, arguments:
                part = build(operator, *(whole(*each) for each in arguments)), one
        parts.append(part)
    return leading_to(build.gates, [parts[-1][0]])[0]
