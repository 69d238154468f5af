"""Parsing and printing."""

import contextlib
import re
import runpy
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from smgjax.errors import SmgjaxError
from smgjax.metrics import operators as op
from smgjax.metrics.parsing import MAX_LENGTH, FormulaError, parse
from smgjax.metrics.printing import abridged, to_latex, to_text
from smgjax.metrics.tracing import FormulaParams, trace
from smgjax.metrics.trained import with_trained_numbers
from smgjax.metrics.tree import LARGEST_CONSTANT, MAX_DEPTH, MAX_NODES, Depends, Kind, Operator
from tests.metrics.oracle import random_trees

CONSTANTS = st.one_of(
    st.floats(-LARGEST_CONSTANT, LARGEST_CONSTANT), st.integers(-(10**30), 10**30)
)
SCALARS = st.recursive(
    st.one_of(
        CONSTANTS.map(lambda c: op.NUMBER(constant=c)),
        CONSTANTS.map(lambda c: op.LEARNED(constant=c)),
        CONSTANTS.map(lambda c: op.DOT(op.U(), op.SCALE(op.V(), constant=c))),
    ),
    lambda below: st.builds(
        lambda operator, *children: operator(*children[: len(operator.inputs)]),
        *(st.sampled_from(op.SCALAR_OPERATORS[:7]), below, below),
    ),
    max_leaves=6,
)
PIECES = [*(each.name for each in op.TABLE), *"(),.+-*/1e_j", "**", "0x", "1e999", "if", "not"]


def test_random_trees_survive_printing():
    for tree in random_trees(400):
        assert parse(to_text(tree)) == tree
        latex = to_latex(tree)
        assert latex.count("{") == latex.count("}")
        assert latex.count(r"\left") == latex.count(r"\right")


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(SCALARS)
@example(op.NUMBER(constant=-0.0))
@example(op.NUMBER(constant=5e-324))
@example(op.NEGATE(op.NEGATE(op.NUMBER(constant=-LARGEST_CONSTANT))))
def test_any_constant_sign_and_precedence_survives_printing(tree):
    again = parse(to_text(tree))
    assert again == tree and to_text(again) == to_text(tree)


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("\n DOT( U,\tv, ) ", "dot(u, v)"),
        ("l2_norm(-u + u * v - ones)", "l2_norm(sub(add(neg(u), hadamard(u, v)), ones))"),
        ("neg(sub(1, add(2, 3)))", "negate(minus(1, plus(2, 3)))"),
        ("1 - 2 - 3 * 4 / 5", "minus(minus(1, 2), divide(times(3, 4), 5))"),
        ("-2 ** 3 ** -4", "negate(power(2, power(3, number(-4))))"),
    ],
)
def test_other_spellings(text, meaning):
    assert parse(text) == parse(meaning)


@pytest.mark.parametrize(
    ("marked", "cause"),
    [
        ("dot(u, |w)", "Unknown operator w"),
        ("|cosine(u, v)", "Did you mean cos"),
        ("  dot(u, |unit(v, v))", "unit takes a vector, but got a vector and a vector"),
        ("1 + |dot(u, 2)", "but got a vector and a scalar"),
        ("dot(u, |scale(v))", r"takes a number last, as in scale\(v, 2\)"),
        ("dot(u, v) * |learned", r"as in learned\(2\)"),
        ("dot(u, v) |^ 2", r"Write a power as \*\*"),
        ("dot(u, |é)", "Unexpected character"),
        ("  dot|(u, v", "never closed"),
        ("dot(u, v)|)", "unmatched"),
        ("dot(u, v) +|", "Cannot read"),
        ("dot(u, v) * |1e31", "at most 1e\\+30"),
        ("dot(u, scale(v, -|1e999))", "at most 1e\\+30"),
        ("dot(u, |v.real)", "Expected a name"),
        ("1 + |2j", "Expected a name"),
        (" |add(u, v)", "gives a vector"),
        ("1 + " * 25 + "|w", "Unknown operator"),
    ],
)
def test_an_error_points_at_its_place(marked, cause):
    text, column = marked.replace("|", ""), marked.index("|")
    with pytest.raises(FormulaError, match=cause) as raised:
        parse(text)
    shown, caret = str(raised.value).splitlines()[-2:]
    assert raised.value.column == column
    assert shown[caret.index("^") :] == text[column : column + 30]


def balanced(leaves):
    half = leaves // 2
    return f"({balanced(half)} + {balanced(leaves - half)})" if half else "1"


def nested(name, times):
    return f"l2_norm({f'{name}(' * times}u{')' * times})"


def test_the_limits_are_exact():
    assert parse(f"tanh{balanced(50)}").size == MAX_NODES
    assert parse(nested("neg", MAX_DEPTH - 2)).depth == MAX_DEPTH
    assert parse("1".rjust(MAX_LENGTH)) == parse("1")
    for text, limit in [
        (balanced(51), "100 nodes"),
        (nested("neg", MAX_DEPTH - 1), "32 levels"),
        (nested("neg", 700), "32 levels"),
        ("-" * 3990 + "u", "32 levels"),
        ("1" + "+1" * 1990, "32 levels"),
        ("1".rjust(MAX_LENGTH + 1), "4000 characters"),
    ]:
        with pytest.raises(SmgjaxError, match=limit):
            parse(text)


@pytest.mark.parametrize("text", ["", " \n", None, 3, b"dot(u, v)"])
def test_what_is_not_a_formula_is_refused(text):
    with pytest.raises(SmgjaxError, match="Expected a formula"):
        parse(text)


@settings(max_examples=400, deadline=None, derandomize=True, database=None)
@given(st.one_of(st.text(), st.lists(st.sampled_from([*PIECES, " "])).map("".join)))
@example("dot(" * 190 + "u v" + ")" * 190)
@example("(" * 190 + "1 1" + ")" * 190)
@example("1 if " * 700)
@example("2**" * 1300 + "2")
@example("9" * 3999)
@example("0x" + "f" * 3990)
@example("u" + "()" * 1990)
@example("dot(*u, **v)")
@example("dot(u for u in v)")
@example("dot(u, v)\x00\ud800")
def test_any_text_gives_a_tree_or_a_message(text):
    with contextlib.suppress(SmgjaxError):
        tree = parse(text)
        assert tree.kind is Kind.SCALAR and tree.size <= MAX_NODES


@pytest.mark.parametrize("constant", [np.nan, np.inf, 1.1e30, -(10**400), np.float32(3e38), "2"])
def test_a_tree_refuses_a_constant_that_its_text_could_not_hold(constant):
    with pytest.raises(SmgjaxError, match="A constant"):
        op.NUMBER(constant=constant)


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("-l2_distance(u, add(v, ones))", r"-\left\Vert u - \left(v + 1\right) \right\Vert_2"),
        ("l1_norm(project(u, v))", r"\left\Vert \mathrm{proj}_{v}\left(u\right) \right\Vert_1"),
        ("(1 + 2) * -3", r"\left(1 + 2\right) \cdot \left(-3\right)"),
        ("square(2e-7)", r"{\left(2 \times 10^{-7}\right)}^2"),
    ],
)
def test_latex(text, latex):
    found = to_latex(parse(text))
    for leaf in "uv1":
        found = found.replace(rf"\mathbf{{{leaf}}}", leaf)
    assert found == latex


def test_the_latex_of_nested_units_stays_short():
    assert len(to_latex(parse(nested("unit", 16)))) < 1000


def test_a_users_operator_is_read_and_printed():
    own = Operator("soft_max", (Kind.VECTOR,), Kind.SCALAR, lambda a, c: a.max(-1), constant=True)
    tree = parse("soft_max(u * v, -2)", [own])
    assert to_text(tree) == "soft_max(hadamard(u, v), -2)"
    assert to_latex(tree).startswith(r"\mathrm{soft\_max}")
    with pytest.raises(FormulaError, match="Unknown operator soft_max"):
        parse(to_text(tree))


@pytest.mark.parametrize("name", ["Max", "a-b", "", "é", "not", "lambda"])
def test_an_operator_needs_a_name_that_can_be_parsed(name):
    with pytest.raises(SmgjaxError, match="name"):
        Operator(name, (Kind.SCALAR,), Kind.SCALAR, abs)


def test_the_manual_names_every_operator_and_its_example_runs(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "formulas.md").read_text(encoding="utf-8")
    for operator in set(op.TABLE) - {op.NUMBER}:
        assert re.search(rf"`{operator.name}[`(]", manual), operator
    example = manual.split("```python")[1].split("```")[0]
    script = tmp_path / "example.py"
    script.write_text(example, encoding="utf-8")
    assert runpy.run_path(str(script))["tree"].size == 11


def test_written_weights_are_shared_printed_once_and_not_trained():
    tree = parse("dot(u * weights, v) - l2_norm(v * WEIGHTS(2, -0.5, 1e-7))")
    text = "dot(hadamard(u, weights(2, -0.5, 1e-07)), v) - l2_norm(hadamard(v, weights))"
    assert to_text(tree) == text and parse(text) == parse(tree) == tree
    assert Depends.LEARNED not in tree.depends
    u, v = jnp.array([1.0, 2, 0]), jnp.array([2.0, 6, 0])
    assert trace(tree)(u, v) == pytest.approx(2 * 2 - 6 - 5)
    with pytest.raises(SmgjaxError, match="has 3 weights, and the vectors have 2 dimensions"):
        trace(tree)(u[:2], v[:2])


def test_weights_of_the_widest_vectors_can_be_read_but_not_when_abridged():
    text = f"dot(hadamard(u, weights({', '.join(['-1.234e-05'] * 4096)})), v)"
    assert to_text(parse(text)) == text
    assert abridged(f"Use {text}.") == "Use dot(hadamard(u, weights(…)), v)."
    for wrong, message in [
        (abridged(text), "numbers that were left out"),
        ("dot(weights(1, u), v)", "a number for each dimension"),
        ("dot(u * weights(1, 2), v * weights(2, 1))", "write their numbers once"),
        (text.replace(",", "00000000000000000000000000000000000000000,"), "200000 with"),
    ]:
        with pytest.raises(SmgjaxError, match=message):
            parse(wrong)


def test_trained_numbers_are_written_as_plain_ones():
    tree = parse("learned(1) * dot(u * weights, v) ** learned(0.5)")
    params = FormulaParams(np.float32([0.23456, -1]), np.float32([0.123456, 3]))
    found = [to_text(with_trained_numbers(tree, params, weights=each)) for each in (True, False)]
    assert found == [
        "1.235 * dot(hadamard(u, weights(0.1235, 3)), v) ** (-0.5)",
        "1.235 * dot(hadamard(u, weights), v) ** (-0.5)",
    ]
