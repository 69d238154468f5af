"""Whether a formula ranks as an inner product of a transformed query and a transformed item.

First, what no ranking can see is peeled off the top: increasing functions, and terms and factors
of the user alone. What is left is multiplied out into a polynomial whose variables are parts of
the formula. It separates if each term is a part of the user's times a part of the item's, or such
parts times one inner product between the two.

A product of two such inner products would take vectors of the squared width, which is more than an
index holds, so it does not count.
"""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp

from smgjax.metrics import operators as op
from smgjax.metrics import sums
from smgjax.metrics.printing import to_text
from smgjax.metrics.simplifying import simplify
from smgjax.metrics.sums import number
from smgjax.metrics.tree import Depends, Kind, Operator, Tree

STRETCH = Operator("scale", (Kind.VECTOR, Kind.SCALAR), Kind.VECTOR, op.SCALE.apply, op.SCALE.latex)
ABS = Operator("abs", (Kind.VECTOR,), Kind.VECTOR, jnp.abs, r"\left|{}\right|")
"""Transforms may use these two, which formulas cannot: `scale` by any scalar, and `abs`."""

_MOST_TERMS, _MOST_FACTORS = 64, 24
_MILD_POWER = 4

Polynomial = dict[tuple[Tree, ...], float]
"""The coefficient of each product of parts. Vectors multiply elementwise."""

Column = tuple[Tree, Tree]
"""A part of the query, and the part of the item that it multiplies."""


class Separation(NamedTuple):
    """The parts of the two vectors, to be laid end to end.

    A user's items in the order of the inner product are in the order of the formula. Where the
    formula ties, as `sqrt` does below zero, the inner product may tell them apart.
    """

    query: tuple[Tree, ...]
    item: tuple[Tree, ...]

    def width(self, dimensions: int) -> int:
        return sum(dimensions if part.kind is Kind.VECTOR else 1 for part in self.item)


class Obstacle(NamedTuple):
    """Why no separation was found, as a clause."""

    reason: str


class _InseparableError(Exception):
    pass


class _Peeled(NamedTuple):
    """A formula ranks as the product of `sign`, the user's `factors` and `core`."""

    sign: float
    factors: tuple[Tree, ...]
    core: Tree


def separate(tree: Tree) -> Separation | Obstacle:
    """The transforms, for any values that the `learned` constants and `weights` may take."""
    found = _search(tree)
    if isinstance(found, Obstacle):
        return found
    query, item = zip(*(found or [(number(0), number(0))]), strict=True)
    return Separation(tuple(map(simplify, query)), tuple(map(simplify, item)))


def is_servable(tree: Tree) -> bool:
    """Whether an inner-product index can serve the formula, with no reranking."""
    return not isinstance(_search(tree), Obstacle)


def _search(tree: Tree) -> list[Column] | Obstacle:
    tree, reasons = _with_distinct_unknowns(tree), []
    for form in dict.fromkeys([simplify(tree), tree]):
        sign, factors, core = _peeled(form)
        attempts = [(sign, core)]
        if direction := _sign(core):
            attempts.append((sign if direction > 0 else -sign, op.SQUARE(core)))
        for turn, each in attempts:
            try:
                return _columns(_product({factors: turn}, _polynomial(each)))
            except _InseparableError as error:
                reasons.append(str(error))
    return Obstacle(reasons[0])


def _with_distinct_unknowns(tree: Tree) -> Tree:
    """Two `learned` constants that are written alike must not cancel."""
    operator = dataclasses.replace(op.LEARNED) if tree.operator is op.LEARNED else tree.operator
    return Tree(operator, tuple(map(_with_distinct_unknowns, tree.children)), tree.constant)


def _side(tree: Tree) -> Depends:
    return tree.depends & Depends.PAIR


def _sees_item(tree: Tree) -> bool:
    return Depends.ITEM in tree.depends


def _sign(tree: Tree) -> int:
    """±1 if a scalar never has the other sign, ±2 if it is also zero only by coincidence, or 0."""
    signs = [_sign(child) for child in tree.children if child.kind is Kind.SCALAR]
    match tree.operator, signs:
        case op.NUMBER, _:
            return 1 if not tree.constant else 2 if tree.constant > 0 else -2
        case ((op.L1_NORM | op.L2_NORM | op.L1_DISTANCE | op.L2_DISTANCE), _):
            return 2
        case op.DOT, _:
            return 2 * (tree.children[0] == tree.children[1])
        case (op.SQUARE, [2 | -2]) | (op.SQRT, [2]):
            return 2
        case op.POWER, [2 | -2, _] if tree.children[1].operator is op.NUMBER:
            return 2 if abs(tree.children[1].constant or 0) <= _MILD_POWER else 1
        case ((op.SQUARE | op.SQRT | op.POWER | op.SOFTPLUS | op.POPULARITY | op.LEXICAL), _):
            return 1
        case ((op.TANH | op.SYMLOG | op.NEGATE), [a]):
            return -a if tree.operator is op.NEGATE else a
        case ((op.TIMES | op.DIVIDE), [a, b]):
            return min(abs(a), abs(b)) * (1 if a * b > 0 else -1)
        case ((op.PLUS | op.MINUS), [a, b]):
            b = -b if tree.operator is op.MINUS else b
            return max(a, b, key=abs) if a * b > 0 else 0
    return 0


def _peeled(tree: Tree) -> _Peeled:
    def inside(inner: Tree, turn: float = 1, factor: Tree | None = None) -> _Peeled:
        # For an increasing f, g(u)·f(x) ranks as g(u)·x, whatever the sign of g.
        sign, factors, core = _peeled(inner)
        if factor is not None and not _sign(factor):
            factors = (*factors, factor)
        elif factor is not None:
            turn *= _sign(factor)
        return _Peeled(sign if turn > 0 else -sign, factors, core)

    match tree.operator, tree.children:
        case ((op.TANH | op.SOFTPLUS | op.SYMLOG | op.SQRT), (a,)):
            return inside(a)
        case op.NEGATE, (a,):
            return inside(a, -1)
        case op.SQUARE, (a,) if _sign(a):
            return inside(a, _sign(a))
        case ((op.PLUS | op.MINUS), (a, b)):
            left, right = inside(a), inside(b, -1 if tree.operator is op.MINUS else 1)
            if not _sees_item(b) or left == right:
                return left
            if not _sees_item(a):
                return right
        case ((op.TIMES | op.DIVIDE), (a, b)) if not _sees_item(b):
            return inside(a, 1, b)
        case op.TIMES, (a, b) if not _sees_item(a):
            return inside(b, 1, a)
        case op.DIVIDE, (a, b) if not _sees_item(a) and abs(_sign(b)) == 2:
            return inside(b, -1, a)
        case op.POWER, (a, b) if not _sees_item(a):
            return inside(b, 1, simplify(op.MINUS(op.SQUARE(a), number(1))))
        case op.POWER, (a, b) if not _sees_item(b) and abs(_sign(a)) + (_sign(b) > 0) >= 2:
            return inside(a, _sign(a), b)
        case operator, _ if operator.expand is not None and operator not in op.TABLE:
            return inside(_expanded(tree))
    return _Peeled(1.0, (), tree)


def _expanded(tree: Tree) -> Tree:
    def gate(operator: Operator, *arguments: Any) -> Tree:
        if operator is op.NUMBER:
            return number(arguments[0])
        return (STRETCH if operator is op.SCALE else operator)(*arguments)

    constants = [] if tree.constant is None else [number(tree.constant)]
    return op.expand(tree.operator, gate, *tree.children, *constants)


@functools.lru_cache(maxsize=1024)
def _polynomial(tree: Tree) -> Polynomial:
    """A part that cannot be opened is a variable of its own, since it may yet cancel."""
    match tree.operator, tree.children:
        case ((op.ONES | op.NUMBER), _):
            return _collected([((), 1.0 if tree.constant is None else tree.constant)])
        case ((op.NEG | op.NEGATE | op.SCALE), (a,)):
            return _product({(): -1.0 if tree.constant is None else tree.constant}, _polynomial(a))
        case operator, (a, b) if operator in (op.HADAMARD, op.TIMES, STRETCH):
            return _product(_polynomial(a), _polynomial(b))
        case _ if _side(tree) != Depends.PAIR:
            return {(tree,): 1.0}
        case ((op.ADD | op.PLUS | op.SUB | op.MINUS), (a, b)):
            turn = -1.0 if tree.operator in (op.SUB, op.MINUS) else 1.0
            right = _product({(): turn}, _polynomial(b))
            return _collected([*_polynomial(a).items(), *right.items()])
        case op.DOT, (a, b):
            terms = _product(_polynomial(a), _polynomial(b)).items()
            return _collected((_summed(factors), c) for factors, c in terms)
    equal = _rewritten(tree)
    return {(tree,): 1.0} if equal is None else _polynomial(equal)


def _rewritten(tree: Tree) -> Tree | None:
    """An equal formula that is nearer to a polynomial."""
    match tree.operator, tree.children:
        case op.COS, (a, b):
            return op.DOT(op.UNIT(a), op.UNIT(b))
        case op.SQUARE, (Tree(op.L2_NORM, (a,)),):
            return op.DOT(a, a)
        case op.SQUARE, (Tree(op.L2_DISTANCE, (a, b)),):
            return op.DOT(op.SUB(a, b), op.SUB(a, b))
        case op.SQUARE, (Tree(op.SQRT, (a,)),) if _sign(a) > 0:
            return a
        case op.SQUARE, (Tree(op.NEGATE, (a,)),):
            return op.SQUARE(a)
        case op.SQUARE, (Tree(op.TIMES, (a, b)),):
            return op.TIMES(op.SQUARE(a), op.SQUARE(b))
        case op.SQUARE, (Tree(op.DIVIDE, (a, b)),) if a != number(1):
            return op.TIMES(op.SQUARE(a), op.SQUARE(op.DIVIDE(number(1), b)))
        case op.SQUARE, (a,):
            return op.TIMES(a, a)
        case op.POWER, (a, Tree(op.NUMBER, _, 2.0)):
            return op.SQUARE(a)
        case op.POWER, (a, b) if not _side(b) and (halves := _halves(a)):
            return op.TIMES(*(op.POWER(half, b) for half in halves))
        case op.SQRT, (a,) if (halves := _halves(a)) and max(map(_sign, halves)) > 0:
            return op.TIMES(*map(op.SQRT, halves))
        case op.DIVIDE, (a, b) if _side(b) != Depends.PAIR:
            return op.TIMES(a, op.DIVIDE(number(1), b))
        case op.DIVIDE, (a, b) if halves := _halves(b):
            return op.TIMES(a, op.TIMES(*(op.DIVIDE(number(1), half) for half in halves)))
        case ((op.L1_NORM | op.L1_DISTANCE), (a, *rest)):
            halves = _halves(op.SUB(a, *rest) if rest else a)
            return None if halves is None else op.DOT(*map(ABS, halves))
        case operator, _ if operator.expand and operator not in (op.L2_NORM, op.L2_DISTANCE):
            return _expanded(tree)
    return None


def _halves(tree: Tree) -> Column | None:
    """A part of the user's and a part of the item's whose product is the tree."""
    terms = []
    for factors, c in _polynomial(tree).items():
        user, item, both = _by_side(factors)
        if both:
            return None
        terms.append((c, _multiplied(user, tree.kind), _multiplied(item, tree.kind)))
    columns = _merged(terms)
    return columns[0] if len(columns) == 1 else None


def _columns(polynomial: Polynomial) -> list[Column]:
    terms = []
    for factors, c in polynomial.items():
        user, item, both = _by_side(factors)
        for part in both:
            if part.operator is not op.DOT or Depends.PAIR in map(_side, part.children):
                raise _InseparableError(
                    f"{to_text(part)} mixes the user and the item in a way that is not a sum of "
                    "products"
                )
        if len(both) > 1:
            raise _InseparableError(
                f"it multiplies {to_text(both[0])} by {to_text(both[1])}, which would square the "
                "width of the vectors"
            )
        if both:
            left, right = both[0].children
            user, item = [*user, left], [*item, right]
        elif item and not any(map(_side, user)):  # All such terms then share one dimension.
            user, item = [], [*user, *item]
        if item:
            kind = Kind.VECTOR if both else Kind.SCALAR
            terms.append((c, _multiplied(user, kind), _multiplied(item, kind)))
    return sorted(_merged(terms), key=lambda column: column[0].kind is Kind.SCALAR)


def _merged(terms: Iterable[tuple[float, Tree, Tree]]) -> list[Column]:
    """Terms with the same part of the item's become one, and then those with the same query."""
    by_item: dict[Tree, list[sums.Term]] = {}
    for c, user, item in terms:
        by_item.setdefault(item, []).append((c, user))
    by_user: dict[Tree, list[sums.Term]] = {}
    for item, users in by_item.items():
        c, user = users[0] if len(users) == 1 else (1.0, sums.join(users, item.kind))
        by_user.setdefault(user, []).append((c, item))
    return [
        (sums.scaled(items[0][0], user), items[0][1])
        if len(items) == 1
        else (user, sums.join(items, user.kind))
        for user, items in by_user.items()
    ]


def _by_side(factors: Iterable[Tree]) -> tuple[list[Tree], list[Tree], list[Tree]]:
    """The user's factors with the constant ones, the item's, and those that read both."""
    sides: dict[Depends, list[Tree]] = {Depends.USER: [], Depends.ITEM: [], Depends.PAIR: []}
    for factor in factors:
        sides[_side(factor) or Depends.USER].append(factor)
    return sides[Depends.USER], sides[Depends.ITEM], sides[Depends.PAIR]


def _summed(factors: Sequence[Tree]) -> tuple[Tree, ...]:
    """The factors of a term once it has been summed over the dimensions."""
    vectors = [each for each in factors if each.kind is Kind.VECTOR]
    user, item, both = _by_side(vectors)
    halves = (user, item) if user and item and not both else (vectors[:1], vectors[1:])
    total = op.DOT(*(_multiplied(half, Kind.VECTOR) for half in halves))
    return (*(each for each in factors if each.kind is Kind.SCALAR), total)


def _multiplied(factors: Sequence[Tree], kind: Kind) -> Tree:
    scalars = [each for each in factors if each.kind is Kind.SCALAR]
    vectors = [each for each in factors if each.kind is Kind.VECTOR]
    scalar = functools.reduce(op.TIMES, scalars or [number(1)])
    if kind is Kind.SCALAR:
        return scalar
    vector = functools.reduce(op.HADAMARD, vectors or [op.ONES()])
    return STRETCH(vector, scalar) if scalars else vector


def _product(left: Polynomial, right: Polynomial) -> Polynomial:
    pairs = itertools.product(left.items(), right.items())
    return _collected((a + b, c * d) for (a, c), (b, d) in pairs)


def _collected(terms: Iterable[tuple[tuple[Tree, ...], float]]) -> Polynomial:
    total: Polynomial = {}
    for factors, c in terms:
        key = tuple(sorted(factors, key=to_text))
        total[key] = sums.rounded(total.get(key, 0.0) + sums.rounded(c))
        if len(total) > _MOST_TERMS or len(key) > _MOST_FACTORS:
            raise _InseparableError("multiplied out, it has too many terms")
        if not sums.is_storable(total[key]):
            raise _InseparableError("multiplied out, its constants are too large or too small")
    return {factors: c for factors, c in total.items() if c}
