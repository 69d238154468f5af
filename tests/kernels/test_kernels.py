import jax
import jax.numpy as jnp
import numpy as np
import pytest

from smgjax.kernels import calls
from smgjax.metrics import operators as op
from smgjax.metrics.circuit import to_circuit
from smgjax.metrics.parsing import parse
from smgjax.metrics.printing import to_text
from smgjax.metrics.tracing import trace
from smgjax.ranking import blocked
from tests.kernels import checks
from tests.metrics import oracle
from tests.ranking.oracle import random_world

pytestmark = pytest.mark.usefixtures("kernels", "unoptimised")


@pytest.mark.parametrize("layers", range(5))
@pytest.mark.parametrize(("width", "batch"), [(1, 1), (37, 3), (64, 131)])
def test_gather_and_descend(width, layers, batch):
    checks.check_table(width, layers, batch)


@pytest.mark.parametrize(("width", "layers"), [(32, 0), (48, 3)])
def test_gather_and_descend_on_a_table_that_threads_share(width, layers):
    checks.check_table(width, layers, 257, users=1100, items=1203)


@pytest.mark.parametrize("row", [-1, 4])
def test_a_row_outside_the_table_is_an_error(row):
    graph = calls.Adjacency(jnp.zeros(5, int), jnp.zeros(1, int), jnp.ones(4))
    with pytest.raises(jax.errors.JaxRuntimeError, match="outside the table"):
        rows = jnp.array([0]), jnp.array([row])
        jax.block_until_ready(calls.gather(jnp.ones((4, 2)), graph, *rows, users=2, layers=0))


def test_the_shared_formula_has_every_primitive():
    used = {gate.operator for gate in to_circuit(checks.EVERY_PRIMITIVE, expand=True)}
    assert used == set(op.PRIMITIVES)


@pytest.mark.parametrize("shape", [(2, 1, 1), (37, 19, 3), (64, 1031, 2)], ids=str)
def test_score_and_gradient(shape):
    checks.check_score(checks.EVERY_PRIMITIVE, checks.score_inputs(*shape))


@pytest.mark.parametrize("shape", [(2, 1, 1), (37, 19, 3), (64, 1031, 2)], ids=str)
def test_score_and_gradient_in_tables(shape):
    checks.check_score_in_tables(checks.EVERY_PRIMITIVE, *shape)


def test_a_table_that_the_formula_does_not_read_gets_no_gradient():
    checks.check_score_in_tables(parse("l2_norm(u) * popularity"), 16, 40, 2)


@pytest.mark.parametrize("choices", [0, 1, 8, 19])
def test_nth_missing(choices):
    checks.check_nth_missing(choices)


def test_score_and_gradient_of_random_formulas():
    checks.check_random_scores(120, checks.score_inputs(7, 19, 3))


def test_score_and_gradient_at_zero_and_at_equal_vectors():
    u, v, *rest = checks.score_inputs(37, 19, 3)
    u = u.at[:2].set(0)
    v = v.at[0].set(u).at[1, 1:3].set(0)
    text = "l2_distance(u, v) + l1_distance(u, v) + cos(u, v) + l1_norm(project(u, unit(v)))"
    checks.check_score(parse(text + " + l2_norm(v) ** learned(0.5)"), (u, v, *rest))


@pytest.mark.parametrize(
    "text",
    [
        "tanh(x)",
        "softplus(x)",
        "symlog(x)",
        "sqrt(x)",
        "1 / x",
        "x ** 0.7",
        "x ** -1.5",
        "1.01 ** x",
    ],
)
def test_scalar_functions_and_their_slopes_over_their_whole_range(text):
    sizes = [0, 1e-20, 0.19, 0.21, *np.logspace(-8, 3.5, 80), *[1e10] * (text != "1.01 ** x")]
    x = np.resize(np.float32([*sizes, *np.negative(sizes)]), (170, 1))
    _, _, params, features, _ = checks.score_inputs(1, 170, 1)
    inputs = jnp.asarray(x), jnp.ones((1, 170, 1)), params, features, jnp.ones((1, 170))
    tree = parse(text.replace("x", "dot(u, v)"))
    value, (slope, _, _) = checks.native_score(tree, inputs)
    expected, (expected_slope, _, _) = checks.traced_score(tree, inputs)
    np.testing.assert_allclose(value, expected, rtol=2e-5, atol=1e-36)
    # The slope of tanh is 1 − tanh², which has few digits left where tanh is near 1.
    np.testing.assert_allclose(slope, expected_slope, 1e-4, 1e-6 if "tanh" in text else 1e-36)


@pytest.mark.parametrize(
    ("users", "items", "width", "k"),
    [(2, 1, 2, 1), (5, 17, 37, 17), (19, 389, 64, 20), (1031, 45, 3, 2)],
)
def test_top_k(users, items, width, k):
    checks.check_top_k([checks.EVERY_PRIMITIVE, parse("dot(u, v)")], users, items, width, k)


def test_top_k_of_random_formulas():
    checks.check_top_k(oracle.random_trees(80, seed=4), 7, 131, 5, 4)


@pytest.mark.parametrize(
    "text", ["dot(u, v)", "-l1_distance(u, v)", "dot(u, ones)", "0 * -dot(v, ones)"]
)
def test_top_k_is_its_reference_exactly_on_ties_and_on_scores_that_are_not_finite(text):
    """Whole coordinates make every score exact. Only the first `count` users are ranked."""
    world, tree, count = random_world(7, 300, 3), parse(text), 6
    world = world._replace(users=world.users.round(), items=world.items.round())
    world.items[[3, 140, 299], 0] = np.nan, np.inf, -np.inf
    world.seen[1, [3, 140, 299]] = True
    users, (items, features), seen = checks.top_k_inputs(world)

    @jax.jit
    def reference(query):
        return blocked.top_k(lambda u: trace(tree)(u[:, None], items), (query.users,), query, 9, 2)

    expected = reference(blocked.Query(users, items, features, *seen, jnp.int32(count)))
    found = checks.native_top_k(to_circuit(tree, expand=True), world, 9, count)
    assert found[2][1] and found[2][0] == (text == "dot(u, ones)")
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, to_text(tree))
