"""The contract of every row of the operator table."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from smgjax.metrics import operators as op
from smgjax.metrics.circuit import Builder, is_primitive, leading_to
from smgjax.metrics.parsing import parse
from smgjax.metrics.tracing import trace
from smgjax.metrics.tree import Kind
from tests.metrics import oracle

FUNCTIONS = [each for each in op.TABLE if each.inputs]
ROWS, DIMENSIONS = 16, 5
every_function = pytest.mark.parametrize("operator", FUNCTIONS, ids=str)


def kinds(operator):
    return (*operator.inputs, *[Kind.SCALAR] * operator.constant)


def random_like(rng, kind):
    """Entries of either sign that keep clear of the kinks at zero."""
    shape = (ROWS, DIMENSIONS) if kind is Kind.VECTOR else (ROWS,)
    return (rng.choice([-1, 1], shape) * rng.uniform(0.3, 2, shape)).astype(np.float32)


def definition(operator, *arguments):
    a, *rest = (np.asarray(each, float) for each in arguments)
    return oracle.DEFINITIONS[operator.name](
        a, *(each[:, None] if operator.constant else each for each in rest)
    )


@functools.cache
def with_gradient(operator):
    def run(arguments, slope):
        value, backward = jax.vjp(operator.apply, *arguments)
        return value, backward(slope)

    return jax.jit(run)


def test_the_table_has_the_papers_operators_and_the_oracle_has_them_all():
    assert {each.name for each in op.PAPER_OPERATORS} == set(list(oracle.DEFINITIONS)[:13])
    assert sorted(each.name for each in FUNCTIONS) == sorted(oracle.DEFINITIONS)


@every_function
def test_value_and_gradient(operator):
    rng = np.random.default_rng(0)
    arguments = [random_like(rng, kind) for kind in kinds(operator)]
    slope = random_like(rng, operator.output)
    value, gradients = with_gradient(operator)(arguments, slope)
    np.testing.assert_allclose(value, definition(operator, *arguments), rtol=1e-5, atol=1e-6)
    for _ in range(3):
        direction = [rng.normal(size=each.shape) for each in arguments]
        expected = oracle.slope_along(functools.partial(definition, operator), arguments, direction)
        found = sum(
            (np.asarray(g) * d).reshape(ROWS, -1).sum(axis=1)
            for g, d in zip(gradients, direction, strict=True)
        )
        expected = (expected * slope).reshape(ROWS, -1).sum(axis=1)
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


@every_function
def test_finite_and_right_at_the_extremes(operator):
    """The rows pair each of the sizes with each. On the diagonal, the two arguments are equal."""
    sizes = np.array([0, 1e-20, 1, 1e10], np.float32)
    columns = np.repeat(sizes, 4), np.tile(sizes, 4)
    if operator is op.POWER:  # A huge exponent overflows, which is a recorded failure.
        columns = columns[0], np.tile(np.float32([0, 1e-20, -1, 2]), 4)
    arguments = [
        (random_like(np.random.default_rng(0), kind).T * column).T
        for kind, column in zip(kinds(operator), columns, strict=False)
    ]
    slope = random_like(np.random.default_rng(1), operator.output)
    value, gradients = with_gradient(operator)(arguments, slope)
    assert all(np.isfinite(each).all() for each in (value, *gradients))
    np.testing.assert_allclose(value, definition(operator, *arguments), rtol=1e-4, atol=1e-30)


@pytest.mark.parametrize("operator", [each for each in FUNCTIONS if each.expand], ids=str)
def test_an_expansion_is_the_same_function_in_primitives(operator):
    build = Builder(expand=True)
    leaves = [op.U, op.V] if operator.inputs[0] is Kind.VECTOR else [op.POPULARITY]
    result = build(operator, *(build(leaf) for leaf in leaves[: len(operator.inputs)]))
    circuit = leading_to(build.gates, [result])[0]
    u, v = np.random.default_rng(0).normal(size=(2, ROWS, DIMENSIONS))
    u[0], v[1], u[2] = 0, 0, v[2]
    arguments = [u, v] if operator.inputs[0] is Kind.VECTOR else [u[:, 0]]
    assert is_primitive(circuit)
    np.testing.assert_allclose(
        oracle.evaluate_circuit(circuit, u, v, features=u[:, :1]),
        definition(operator, *arguments[: len(operator.inputs)]),
    )


@pytest.mark.parametrize("text", ["l2_norm(sub(u, u))", "l2_distance(u, v)", "l1_distance(u, v)"])
def test_a_distance_of_zero_has_no_gradient(text):
    u = jnp.array([1.0, -2.0, 0.0])
    value, gradients = jax.jit(jax.value_and_grad(trace(parse(text)), (0, 1)))(u, u)
    assert value == 0 and not np.any(gradients)
