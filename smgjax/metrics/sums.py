"""A vector or a scalar as a sum of constant multiples, and back. Simplifying is built on this."""

from collections.abc import Sequence

from smgjax.metrics import operators as op
from smgjax.metrics.tree import LARGEST_CONSTANT, Kind, Operator, Tree

Term = tuple[float, Tree]
"""A constant, and what it multiplies."""

NORM_OF = {op.L1_DISTANCE: op.L1_NORM, op.L2_DISTANCE: op.L2_NORM}
_DISTANCE_OF = {norm: distance for distance, norm in NORM_OF.items()}
_ORDINARY = 1e4


def number(value: float) -> Tree:
    return op.NUMBER(constant=value + 0.0)  # Never −0.


def rounded(value: float) -> float:
    """Without the last digits, so that 3 × 0.1 is 0.3."""
    return float(f"{value:.12g}")


def is_storable(value: float) -> bool:
    """Whether a computed constant is within the limit, and does not vanish in float32."""
    return value == 0 or 1 / LARGEST_CONSTANT <= abs(value) <= LARGEST_CONSTANT


def is_ordinary(tree: Tree) -> bool:
    """Whether no constant is extreme enough to carry a length across the threshold of zero."""
    sizes = [abs(node.constant) for _, node in tree.walk() if node.constant]
    return all(1 / _ORDINARY <= size <= _ORDINARY for size in sizes)


def learned_count(tree: Tree) -> int:
    return sum(node.operator is op.LEARNED for _, node in tree.walk())


def norm(operator: Operator, vector: Tree) -> Tree:
    """That norm of a vector, as a distance if the vector is a difference."""
    if vector.operator is op.SUB:
        return _DISTANCE_OF[operator](*vector.children)
    return operator(vector)


def split(tree: Tree) -> Term:
    """Takes out every constant factor and sign that can be moved to the front."""
    factor, core = _split(tree)
    if factor == 0:
        return 0.0, _one(tree.kind)
    return (rounded(factor), core) if is_storable(factor) else (1.0, tree)


def _split(tree: Tree) -> Term:
    operator, constant = tree.operator, tree.constant
    if operator is op.NUMBER and constant is not None:
        return constant, number(1)
    parts = [split(child) for child in tree.children]
    match operator, parts:
        case op.SCALE, [(c, a)] if constant is not None:
            return constant * c, a
        case ((op.NEG | op.NEGATE), [(c, a)]):
            return -c, a
        case ((op.HADAMARD | op.TIMES), [(c, a), (d, b)]):
            one = _one(tree.kind)
            return c * d, b if a == one else a if b == one else operator(a, b)
        case op.DOT, [(c, a), (d, b)]:
            if a.operator is b.operator is op.UNIT and is_ordinary(tree):
                return c * d, op.COS(*a.children, *b.children)
            return c * d, op.DOT(a, b)
        case op.SQUARE, [(c, a)]:
            return c * c, a if a == number(1) else op.SQUARE(a)
        case ((op.L1_NORM | op.L2_NORM), [(c, a)]) if is_ordinary(tree):
            return abs(c), norm(operator, a)
        case ((op.L1_DISTANCE | op.L2_DISTANCE), [(c, a), (d, b)]) if c == d and is_ordinary(tree):
            return abs(c), operator(a, b)
        case op.DIVIDE, [(c, a), (d, b)] if is_ordinary(tree.children[1]):
            return c / d if d else 0.0, a if b == number(1) else op.DIVIDE(a, b)
        case op.UNIT, [(c, a)] if is_ordinary(tree):
            return _sign(c), op.UNIT(_direction(a))
        case op.COS, [(c, a), (d, b)] if is_ordinary(tree):
            return _sign(c) * _sign(d), op.COS(_direction(a), _direction(b))
        case op.PROJECT, [(c, a), (d, b)] if is_ordinary(tree):
            return c if d else 0.0, op.PROJECT(a, _direction(b))
    return 1.0, tree


def scaled(factor: float, core: Tree) -> Tree:
    """The reverse of `split`."""
    if core == number(1):
        return number(factor)
    if factor == 1:
        return core
    if core.kind is Kind.VECTOR:
        return op.NEG(core) if factor == -1 else op.SCALE(core, constant=factor + 0.0)
    return op.NEGATE(core) if factor == -1 else op.TIMES(number(factor), core)


def terms(tree: Tree) -> list[Term]:
    """The tree's terms in order of first appearance, with like terms collected."""
    factor, core = split(tree)
    if core.operator not in (op.ADD, op.PLUS, op.SUB, op.MINUS):
        return [(factor, core)] if factor else []
    sign = -1 if core.operator in (op.SUB, op.MINUS) else 1
    left, right = map(terms, core.children)
    # Two `learned` constants are two parameters even if they are written alike.
    totals: dict[tuple[Tree, int], float] = {}
    for place, (c, each) in enumerate([*left, *((sign * c, each) for c, each in right)]):
        key = each, place if learned_count(each) else -1
        totals[key] = rounded(totals.get(key, 0.0) + c)
    collected = [(rounded(factor * c), each) for (each, _), c in totals.items() if c]
    return collected if all(is_storable(c) for c, _ in collected) else [(factor, core)]


def join(parts: Sequence[Term], kind: Kind) -> Tree:
    """The reverse of `terms`. It keeps the `learned` constants in their order."""
    if not parts:
        return scaled(0.0, _one(kind))
    first = next((place for place, (c, _) in enumerate(parts) if c > 0), 0)
    if sum(bool(learned_count(each)) for _, each in parts) > 1:
        first = 0
    add, subtract = (op.ADD, op.SUB) if kind is Kind.VECTOR else (op.PLUS, op.MINUS)
    total = scaled(*parts[first])
    for c, each in (*parts[:first], *parts[first + 1 :]):
        total = (add if c > 0 else subtract)(total, scaled(abs(c), each))
    return total


def _one(kind: Kind) -> Tree:
    return op.ONES() if kind is Kind.VECTOR else number(1)


def _sign(value: float) -> float:
    return float((value > 0) - (value < 0))


def _direction(vector: Tree) -> Tree:
    return vector.children[0] if vector.operator is op.UNIT else vector
