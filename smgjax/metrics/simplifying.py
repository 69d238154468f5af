"""Smaller formulas that score, or only rank, as a given one does.

Each rule proposes an equal formula, and a proposal is kept only if it is smaller, so rewriting
ends. The result may use the wider language, and may no longer read `u` or `v`.
"""

import dataclasses
from collections.abc import Iterator

import jax
import jax.numpy as jnp

from smgjax.metrics import operators as op
from smgjax.metrics import sums
from smgjax.metrics.sums import Term, join, number, scaled, split, terms
from smgjax.metrics.tree import Depends, Kind, Tree

_NORMS = (op.L1_NORM, op.L2_NORM)
_NEVER_NEGATIVE = (*_NORMS, *sums.NORM_OF, op.SQUARE, op.SQRT, op.POWER, op.SOFTPLUS)


def frozen(tree: Tree) -> Tree:
    """The tree with each `learned(c)` as the plain number c."""
    operator = op.NUMBER if tree.operator is op.LEARNED else tree.operator
    return dataclasses.replace(tree, operator=operator, children=tuple(map(frozen, tree.children)))


def simplify(tree: Tree) -> Tree:
    """A formula with the same scores, up to rounding, and no more nodes.

    Every `learned` constant stays, in its order, so the same `FormulaParams` fit both.
    """
    tree = dataclasses.replace(tree, children=tuple(map(simplify, tree.children)))
    learned = sums.learned_count(tree)
    proposals = [each for each in _equals(tree) if sums.learned_count(each) == learned]
    best = min([tree, *proposals], key=_cost)
    return tree if best is tree else simplify(best)


def simplify_for_ranking(tree: Tree) -> Tree:
    """A formula that puts each user's items in the same order, with no more nodes.

    Its scores differ, so it trains differently. It may drop `learned` constants: write trained
    values into the tree first, with `with_learned_values`. One that ignores the item becomes 0.
    """
    tree = simplify(tree)
    while (smaller := simplify(_ranking_part(tree))).size < tree.size:
        tree = smaller
    return smaller if smaller.size == tree.size else tree


def _cost(tree: Tree) -> tuple[int, int]:
    return tree.size, sum(node.constant is not None for _, node in tree.walk())


def _equals(tree: Tree) -> Iterator[Tree]:
    """Other ways to write a node whose children are already simplified."""
    if not tree.children:
        return
    yield scaled(*split(tree))
    yield join(terms(tree), tree.kind)
    if all(child.operator is op.NUMBER for child in tree.children) and tree.kind is Kind.SCALAR:
        yield from _folded(tree)
    match tree.operator, tree.children:
        case op.DOT, (a, b):
            (c, a), (d, b) = split(a), split(b)
            if sums.is_storable(c * d):
                yield op.DOT(scaled(sums.rounded(c * d), a), b)
        case ((op.L1_NORM | op.L2_NORM), (a,)):
            yield sums.norm(tree.operator, a)
        case ((op.L1_DISTANCE | op.L2_DISTANCE), (a, b)):
            factor, core = split(join(terms(op.SUB(a, b)), Kind.VECTOR))
            length = sums.norm(sums.NORM_OF[tree.operator], scaled(abs(factor), core))
            yield length if factor else number(0)
        case op.TIMES, (a, b) if a == b:
            yield op.SQUARE(a)
    if sums.is_ordinary(tree):
        yield from _identities(tree)


def _identities(tree: Tree) -> Iterator[Tree]:
    """Rules that hold at zero and well away from it, but not just beside its threshold."""
    match tree.operator, tree.children:
        case op.PROJECT, (a, b) if a == b or _is_projection(a, b):
            yield a
        case op.COS, (a, b):
            (c, a), (d, b) = split(a), split(b)
            if c and d:
                yield op.COS(a if (c > 0) == (d > 0) else op.NEG(a), b)
        case op.DOT, (a, b):
            if a == b:
                yield op.SQUARE(sums.norm(op.L2_NORM, a))
            if _is_projection(a, b):
                yield op.DOT(a.children[0], b)
            if _is_projection(b, a):
                yield op.DOT(a, b.children[0])
            for product, other in ((a, b), (b, a)):
                if product.operator is op.HADAMARD and other.operator is op.ONES:
                    yield op.DOT(*product.children)
        case op.DIVIDE, (Tree(op.DOT, (a, b)), divisor):
            left, right = (sums.norm(op.L2_NORM, each) for each in (a, b))
            if divisor in (op.TIMES(left, right), op.TIMES(right, left)):
                yield op.COS(a, b)
            if divisor in (left, right):
                yield op.DOT(op.UNIT(a), b) if divisor == left else op.DOT(a, op.UNIT(b))
        case op.POWER, (a, Tree(op.NUMBER, _, 2.0)):
            yield op.SQUARE(a)
        case op.POWER, (a, Tree(op.NUMBER, _, (1.0 | 0.5) as exponent)) if _is_never_negative(a):
            yield a if exponent == 1 else op.SQRT(a)
        case op.SQRT, (Tree(op.DOT, (a, b)),) if a == b:
            yield op.L2_NORM(a)
        case (op.SQRT, (Tree(op.SQUARE, (a,)),)) | (op.SQUARE, (Tree(op.SQRT, (a,)),)):
            if _is_never_negative(a):
                yield a


def _folded(tree: Tree) -> Iterator[Tree]:
    assert tree.operator.apply is not None
    numbers = [each.constant for each in (*tree.children, tree) if each.constant is not None]
    with jax.enable_x64(True):
        value = sums.rounded(float(tree.operator.apply(*map(jnp.asarray, numbers))))
    if sums.is_storable(value):
        yield number(value)


def _is_projection(vector: Tree, onto: Tree) -> bool:
    return vector.operator is op.PROJECT and vector.children[1] == onto


def _is_never_negative(tree: Tree) -> bool:
    if tree.operator is op.NUMBER:
        return tree.constant is not None and tree.constant >= 0
    if tree.operator in (op.PLUS, op.TIMES, op.DIVIDE, op.TANH, op.SYMLOG):
        return all(map(_is_never_negative, tree.children))
    if tree.operator is op.DOT:
        return tree.children[0] == tree.children[1]
    return tree.operator in _NEVER_NEGATIVE


def _is_positive_for_a_user(tree: Tree) -> bool:
    """Whether it is above zero and the same for every item, unless `u` is zero."""
    if _sees_item(tree):
        return False
    match tree.operator, tree.children:
        case ((op.L1_NORM | op.L2_NORM), (Tree(op.U | op.ONES),)):
            return True
        case ((op.SQUARE | op.SQRT | op.POWER), (base, *_)):
            return _is_positive_for_a_user(base)
    return tree.operator is op.SOFTPLUS


def _sees_item(tree: Tree) -> bool:
    return Depends.ITEM in tree.depends


def _item_terms(tree: Tree) -> Term:
    """The terms that change with the item, and their sign. A common size is left out."""
    kept: list[Term] = [(c, each) for c, each in terms(tree) if _sees_item(each)]
    if len({abs(c) for c, _ in kept}) == 1:
        kept = [(c / abs(c), each) for c, each in kept]
    if kept and all(c < 0 for c, _ in kept):
        return -1.0, join([(-c, each) for c, each in kept], tree.kind)
    return 1.0, join(kept, tree.kind)


def _ranking_part(tree: Tree) -> Tree:
    """The tree without one layer of what no ranking can see."""
    sign, core = _item_terms(tree)
    match core.operator, core.children:
        case ((op.TANH | op.SOFTPLUS | op.SYMLOG), (a,)):
            core = a
        case ((op.SQRT | op.SQUARE), (a,)) if _is_never_negative(a):
            core = a
        case op.POWER, (a, Tree(op.NUMBER, _, float(p))) if p > 0 and _is_never_negative(a):
            core = a
        case ((op.TIMES | op.DIVIDE), (a, b)) if _is_positive_for_a_user(b):
            core = a
        case op.TIMES, (a, b) if _is_positive_for_a_user(a):
            core = b
        case op.DOT, children if not all(map(_sees_item, children)):
            user, item = sorted(children, key=_sees_item)
            if user.operator is op.UNIT and sums.is_ordinary(user):
                (user,) = user.children
            turn, item = _item_terms(item)
            sign *= turn
            core = op.DOT(item, user) if _sees_item(children[0]) else op.DOT(user, item)
    return scaled(sign, core)
