import dataclasses

import numpy as np
import pytest

from smgjax.metrics import operators as op
from smgjax.metrics.language import PAPER, WIDE, Language
from smgjax.metrics.parsing import parse
from smgjax.metrics.printing import to_text
from smgjax.metrics.simplifying import frozen, simplify, simplify_for_ranking
from smgjax.metrics.tree import Kind, Operator
from tests.metrics import oracle

SAME_SCORES = {
    "dot(neg(neg(u)), v)": "dot(u, v)",
    "--dot(u, v)": "dot(u, v)",
    "-dot(neg(u), v)": "dot(u, v)",
    "dot(u, scale(scale(v, 3), 0.1))": "dot(u, scale(v, 0.3))",
    "dot(scale(u, 2), scale(v, 3))": "dot(scale(u, 6), v)",
    "dot(scale(u, 1), scale(v, -1))": "dot(u, neg(v))",
    "2 * dot(scale(u, 3), v)": "6 * dot(u, v)",
    "dot(hadamard(ones, u), v)": "dot(u, v)",
    "dot(hadamard(u, v), ones)": "dot(u, v)",
    "dot(u, unit(unit(v)))": "dot(u, unit(v))",
    "dot(u, unit(scale(v, -2)))": "dot(u, neg(unit(v)))",
    "cos(scale(u, 2), unit(v))": "cos(u, v)",
    "cos(neg(u), scale(v, -3))": "cos(u, v)",
    "dot(unit(u), unit(v))": "cos(u, v)",
    "dot(scale(unit(u), 5), unit(v))": "5 * cos(u, v)",
    "dot(u, v) / (l2_norm(v) * l2_norm(u))": "cos(u, v)",
    "dot(u, v) / l2_norm(v)": "dot(u, unit(v))",
    "dot(project(u, u), v)": "dot(u, v)",
    "dot(project(u, unit(v)), v)": "dot(u, v)",
    "l1_norm(project(project(u, v), v))": "l1_norm(project(u, v))",
    "l2_norm(sub(u, v))": "l2_distance(u, v)",
    "l1_norm(neg(add(u, neg(v))))": "l1_distance(v, u)",
    "l2_distance(add(u, v), v)": "l2_norm(u)",
    "l2_distance(neg(u), neg(v))": "l2_distance(u, v)",
    "dot(sub(u, v), sub(u, v))": "square(l2_distance(u, v))",
    "sqrt(dot(u, u))": "l2_norm(u)",
    "sqrt(l2_distance(u, v) ** 2)": "l2_distance(u, v)",
    "dot(sub(add(u, v), v), add(v, v))": "dot(u, scale(v, 2))",
    "l1_distance(u, u) + cos(u, sub(v, v))": "0",
    "1 * dot(u, v) / 1 + 0": "dot(u, v)",
    "0 - dot(u, v)": "-dot(u, v)",
    "0.1 + dot(u, v) + 0.2 - 0.3": "dot(u, v)",
    "(2 ** 3 + sqrt(4)) * cos(u, v)": "10 * cos(u, v)",
    "dot(u, v) / 0": "0",
    "dot(u, v) + learned(2) * 1": "dot(u, v) + learned(2)",
}
SIMPLEST = [
    "dot(u, v)",
    "2 * dot(u, v)",
    "cos(u, u)",
    "l2_norm(unit(u))",
    "sqrt(square(dot(u, v)))",
    "square(sqrt(dot(u, v)))",
    "cos(scale(u, 1e-20), v)",
    "dot(u, project(v, unit(scale(u, 1e-08))))",
    "dot(u, scale(scale(v, 1e+30), 1e+30))",
    "dot(u, scale(scale(v, 1e-30), 1e-30))",
    "1e+30 + 1e+30",
    "learned(1) * dot(u, v) + learned(0)",
    "learned(2) - learned(2)",
    "learned(2) * learned(2)",
    "-learned(1) + learned(1) * dot(u, v)",
]
SAME_RANKING = {
    "dot(u, add(v, ones))": "dot(u, v)",
    "dot(sub(ones, v), u)": "-dot(v, u)",
    "dot(scale(unit(u), 3), v)": "dot(u, v)",
    "tanh(2 * softplus(dot(u, v) - l1_norm(u))) + learned(1)": "dot(u, v)",
    "-3 * l2_distance(u, v) ** 2": "-l2_distance(u, v)",
    "1 - sqrt(l1_distance(scale(u, 2), scale(v, 2)))": "-l1_distance(u, v)",
    "2 * dot(u, v) - 2 * popularity": "dot(u, v) - popularity",
    "cos(u, v) / l2_norm(u) ** 0.3": "cos(u, v)",
    "l2_norm(u) + 1": "0",
    "cos(u, add(u, sub(v, v)))": "0",
}
NEEDED_FOR_RANKING = [
    "learned(2) * dot(u, v)",
    "dot(u, ones) * dot(u, v)",
    "square(dot(u, v))",
    "sqrt(dot(u, v))",
    "l2_distance(u, v) ** (-1)",
    "l2_distance(u, v) ** learned(2)",
    "tanh(dot(u, v)) + popularity",
    "dot(add(u, ones), v)",
    "dot(v, add(v, u))",
    "cos(u, add(v, ones))",
]


@pytest.mark.parametrize(("text", "simpler"), [*SAME_SCORES.items(), *((x, x) for x in SIMPLEST)])
def test_rewrites(text, simpler):
    assert to_text(simplify(parse(text))) == simpler


@pytest.mark.parametrize(
    ("text", "simpler"), [*SAME_RANKING.items(), *((x, x) for x in NEEDED_FOR_RANKING)]
)
def test_rewrites_for_ranking(text, simpler):
    assert to_text(simplify_for_ranking(parse(text))) == simpler


def test_frozen_constants_can_be_simplified():
    tree = frozen(parse("learned(1) * dot(u, scale(v, 2)) + learned(2) - learned(2)"))
    assert tree == parse("1 * dot(u, scale(v, 2)) + 2 - 2")
    assert simplify(tree) == parse("2 * dot(u, v)")


def test_a_users_operator_is_left_alone():
    clip = Operator("clip", (Kind.VECTOR,), Kind.VECTOR, lambda a: a.clip(0))
    tree = parse("cos(u, unit(clip(scale(neg(v), 2))))", [clip])
    assert to_text(simplify(tree)) == "cos(u, clip(scale(v, -2)))"


def formulas(count, seed):
    """The listed and random ones, with constants and operators on which the rules often fire."""
    rng = np.random.default_rng(seed)
    scalars = (op.U, op.V, op.NUMBER, op.LEARNED, op.DOT, op.L2_NORM, *op.SCALAR_OPERATORS)
    constants = [0, 1, -1, 2, -2, 0.5, 3, 0.3] * 4 + [1e-20, 1e-8, 1e8]
    yield from map(parse, [*SAME_SCORES, *SIMPLEST, *SAME_RANKING, *NEEDED_FOR_RANKING])
    for tree in oracle.random_trees(count, seed, (PAPER, WIDE, Language(scalars))):
        for path, node in reversed(list(tree.walk())):
            if node.constant is not None:
                node = next(each for place, each in tree.walk() if place == path)
                tree = tree.graft(path, dataclasses.replace(node, constant=rng.choice(constants)))
        yield tree


def pairs():
    rng = np.random.default_rng(0)
    u, v = rng.normal(size=(4, 1, 5)), rng.normal(size=(12, 5))
    v[0], v[1], u[0] = 0, u[1, 0], 0
    return u, v, (rng.normal(size=50) / 4, rng.normal(size=5)), rng.random((12, 1))


def test_a_simplified_formula_has_the_same_scores_for_any_parameters():
    inputs, shortened = pairs(), 0
    for tree in formulas(600, seed=0):
        simpler = simplify(tree)
        assert simpler.size <= tree.size and simplify(simpler) == simpler
        assert parse(to_text(simpler)) == simpler
        if simpler != tree:
            exact, tolerance = oracle.with_tolerance(tree, *inputs, rounding=1e-14)
            tolerance += 1e-9 * (1 + np.abs(np.nan_to_num(exact)))
            found = oracle.evaluate(simpler, *inputs)
            shortened += oracle.assert_close(found, exact, tolerance, to_text(tree))
    assert shortened >= 200


def test_a_formula_simplified_for_ranking_keeps_each_users_order():
    (u, v, (_, weights), features), shortened = pairs(), 0
    inputs = u[1:], v, (np.zeros(50), weights), features
    for tree in formulas(500, seed=1):
        simpler, same = simplify_for_ranking(tree), simplify(tree)
        assert simpler.size <= same.size
        if simpler == same:
            continue
        shortened += 1
        (old, slack), (new, room) = (
            oracle.with_tolerance(each, *inputs, rounding=1e-11) for each in (tree, simpler)
        )
        with np.errstate(invalid="ignore"):
            prefers = (old - slack - 1e-9)[..., None] > (old + slack)[:, None]
            agrees = (new[..., None] > new[:, None]) | np.isinf(room[..., None] + room[:, None])
        assert agrees[prefers].all(), to_text(tree)
    assert shortened >= 100
