"""A formula means the same traced, on a tape, expanded and factored."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from smgjax.errors import SmgjaxError
from smgjax.metrics import operators as op
from smgjax.metrics.circuit import is_primitive, to_circuit
from smgjax.metrics.factoring import factor, is_product, needs_pair_vectors
from smgjax.metrics.hoisting import hoist
from smgjax.metrics.interpreter import score
from smgjax.metrics.language import PAPER, WIDE, Language
from smgjax.metrics.parsing import parse
from smgjax.metrics.printing import to_text
from smgjax.metrics.sampling import random_tree, random_tree_of_any_size
from smgjax.metrics.tape import Machine
from smgjax.metrics.tracing import MAX_LEARNED, FormulaParams, trace, with_learned_values
from smgjax.metrics.tree import Kind, Operator
from tests.metrics import oracle

MIX = Operator(
    "mix", (Kind.SCALAR, Kind.VECTOR), Kind.VECTOR, lambda s, a: jnp.sin(s)[..., None] + a
)
SHIFT = Operator("shift", (Kind.SCALAR,), Kind.SCALAR, jnp.add, constant=True)
LOG = Operator("log", (Kind.SCALAR,), Kind.SCALAR, jnp.log)  # NaN wherever it is not chosen.
EXTRA = {"mix": lambda s, a: np.sin(s)[..., None] + a, "shift": np.add, "log": np.log}
OWN = WIDE.extended([MIX, SHIFT, LOG])
LISTED = [
    "3",
    "popularity",
    "learned(2) * dot(u, hadamard(weights, v)) / l2_norm(v) ** learned(0.5) + learned(2)",
    "shift(dot(mix(cos(u, v), u), v), 2)",
    "log(l1_distance(u, v))",
    " + ".join(f"learned({n})" for n in range(13)),
    "-" * 11 + "dot(u, v)",
]
TREES = [*(parse(text, [MIX, SHIFT, LOG]) for text in LISTED), *oracle.random_trees(120)]


@functools.cache
def inputs():
    """Users, two items for each, what a formula learns, features, and the scores' slopes."""
    rng = np.random.default_rng(0)
    u, v, offsets, weights, features, slopes = (
        jnp.asarray(rng.normal(size=shape), jnp.float32)
        for shape in [(6, 5), (2, 6, 5), MAX_LEARNED, 5, (2, 6, 1), (2, 6)]
    )
    return u, v, FormulaParams(offsets / 20, weights), features, slopes


def tape_of(tree):
    return Machine(OWN.operators, 12).encode(to_circuit(tree, expand=False))[0]


def with_gradient(score, u, v, params, features, slopes):
    value, backward = jax.vjp(lambda *learned: score(*learned, features), u, v, params)
    return value, backward(slopes)


@functools.cache
def interpreter(lockstep):
    machine = Machine(OWN.operators, 12)

    def run(tape, *arguments):
        return with_gradient(lambda u, v, p, f: score(machine, tape, p, u, v, f), *arguments)

    return jax.jit(jax.vmap(run, (0, *[None] * 5)) if lockstep else run)


def run_tapes(trees, arguments, lockstep):
    tapes = [tape_of(tree) for tree in trees]
    if not lockstep:
        return [jax.device_get(interpreter(False)(tape, *arguments)) for tape in tapes]
    stacked = jax.tree.map(lambda *parts: np.stack(parts), *tapes)
    found = jax.device_get(interpreter(True)(stacked, *arguments))
    return [jax.tree.map(lambda x, i=i: x[i], found) for i in range(len(trees))]


def check(tree, value, gradients):
    """Compares with the oracle and its finite differences. Says whether both were telling."""
    return oracle.assert_value_and_gradient(tree, value, gradients, *inputs(), extra=EXTRA)


@pytest.mark.parametrize("lockstep", [False, True], ids=["looped", "lockstep"])
def test_a_tape_gives_the_value_and_the_gradient(lockstep):
    results = run_tapes(TREES, inputs(), lockstep)
    assert sum(check(tree, *each) for tree, each in zip(TREES, results, strict=True)) >= 100


@pytest.mark.parametrize("lockstep", [False, True], ids=["looped", "lockstep"])
def test_a_tape_stays_finite_at_zero_and_at_equal_vectors(lockstep):
    u, v, params, features, slopes = inputs()
    u = u.at[0].set(0)
    v = v.at[0].set(u).at[1, :2].set(0)
    results = run_tapes(TREES, (u, v, params, features, slopes), lockstep)
    for tree, result in zip(TREES, results, strict=True):
        if not {op.POWER, LOG} & {node.operator for _, node in tree.walk()}:
            assert all(np.isfinite(each).all() for each in jax.tree.leaves(result)), to_text(tree)


@pytest.mark.parametrize("language", [PAPER, WIDE], ids=["paper", "wide"])
def test_a_staged_tape_in_uneven_blocks_gives_the_value_and_the_gradient(language):
    """An operator that mixes kinds, as `MIX` does, puts a tape in one stage. These have more."""
    machine, rng = Machine(language.operators, 12), np.random.default_rng(0)
    assert len(machine.stages) > 1
    trees = [random_tree_of_any_size(rng, language) for _ in range(60)]
    tapes = [machine.encode(to_circuit(tree, expand=False))[0] for tree in trees]
    u, v, params, features, slopes = inputs()
    copies = 151  # More pairs than two blocks hold.
    many = jnp.tile(u, (2 * copies, 1)), jnp.tile(v, (1, 2 * copies, 1))
    rest = jnp.tile(features, (1, 2 * copies, 1)), jnp.tile(slopes, 2 * copies)

    def run(tape):
        taped = functools.partial(score, machine, tape)
        return with_gradient(lambda u, v, p, f: taped(p, u, v, f), *many, params, *rest)

    found = jax.jit(jax.vmap(run))(jax.tree.map(lambda *parts: np.stack(parts), *tapes))
    values, (of_u, of_v, of_params) = jax.device_get(found)
    telling = 0
    for i, tree in enumerate(trees):
        shared = FormulaParams(*(each[i] / (2 * copies) for each in of_params))
        telling += check(tree, values[i, :, -6:], (of_u[i, -6:], of_v[i, :, :6], shared))
    assert telling >= 45


def test_a_trace_gives_the_value_and_the_gradient():
    trees = TREES[:25]
    run = jax.jit(lambda *arguments: [with_gradient(trace(each), *arguments) for each in trees])
    results = jax.device_get(run(*inputs()))
    assert sum(check(tree, *each) for tree, each in zip(trees, results, strict=True)) >= 18


def test_every_circuit_has_the_trees_value():
    arguments = jax.device_get(inputs()[:4])
    for tree in [*TREES, *oracle.random_trees(200, seed=1)]:
        exact, tolerance = oracle.with_tolerance(tree, *arguments, rounding=1e-11, extra=EXTRA)
        expanded = to_circuit(tree, expand=True)
        assert is_primitive(expanded) == all(x.operator in op.TABLE for _, x in tree.walk())
        for circuit in (
            to_circuit(tree, expand=False),
            expanded,
            factor(expanded),
            hoist(expanded),
        ):
            found = oracle.evaluate_circuit(circuit, *arguments, extra=EXTRA)
            oracle.assert_close(found, exact, tolerance + 1e-7, to_text(tree))


def test_a_guard_changes_only_the_pairs_whose_divisor_cancelled():
    tree = parse("dot(u, v) / l2_distance(u, v)")
    u, v = np.random.default_rng(0).normal(size=(2, 8, 5))
    v[0] = u[0] + 1e-4
    found = oracle.evaluate_circuit(factor(to_circuit(tree, expand=True), guarded=True), u, v)
    assert found[0] > 1e20
    np.testing.assert_allclose(found[1:], oracle.evaluate(tree, u, v)[1:])


@pytest.mark.parametrize(
    "text", ["dot(u, v)", "-l2_distance(u, v)", "cos(add(u, v), project(u, v))"]
)
def test_usual_formulas_need_one_matrix_product(text):
    circuit = factor(to_circuit(parse(text), expand=True))
    assert not needs_pair_vectors(circuit)
    assert sum(is_product(circuit, gate) for gate in circuit) == 1


def test_most_formulas_without_an_l1_operator_need_only_products():
    smooth = Language(tuple(each for each in PAPER.operators if "l1" not in each.name))
    rng = np.random.default_rng(0)
    circuits = [to_circuit(random_tree(rng, smooth, 3), expand=True) for _ in range(100)]
    assert sum(not needs_pair_vectors(factor(each)) for each in circuits) >= 95


@pytest.mark.parametrize(
    "constant", [1e30, -1e30, 10**20, 2**53 + 1, 2**31, 1e-30, np.float32(0.1)]
)
def test_a_constant_of_any_size_scores_as_its_text_does(constant):
    u, v, params, features, _ = inputs()
    dot = op.DOT(op.U(), op.V())
    trees = [op.TIMES(leaf(constant=constant), dot) for leaf in (op.NUMBER, op.LEARNED)]
    for tree in [*trees, op.DOT(op.SCALE(op.U(), constant=constant), op.V())]:
        again = parse(to_text(tree))
        traced = [trace(each)(u, v, params, features) for each in (tree, again)]
        taped = [value for value, _ in run_tapes([tree, again], inputs(), False)]
        np.testing.assert_array_equal(*traced)
        np.testing.assert_array_equal(*taped)
        np.testing.assert_allclose(
            [traced[0], taped[0]], [oracle.evaluate(tree, u, v, params)] * 2, 1e-4
        )


@pytest.mark.parametrize("text", ["1e30 * 1e30 * 1e-30", "1e-30 * 1e-30 * 1e30"])
def test_expanding_does_not_rescue_constants_that_float32_loses(text):
    assert [gate.operator for gate in to_circuit(parse(text), expand=True)].count(op.TIMES) == 2


def test_learned_values_are_written_in_prefix_order():
    params = FormulaParams(jnp.array([0.5, -1.23456, 9.0]), jnp.ones(2))
    tree = with_learned_values(parse("learned(1) * dot(u, v) ** learned(2) + 3"), params)
    assert to_text(tree) == "learned(1.5) * dot(u, v) ** learned(0.7654) + 3"


def test_what_cannot_run_is_refused():
    circuit = to_circuit(parse("tanh(dot(u, v))"), expand=False)
    with pytest.raises(SmgjaxError, match="more than 1 operations"):
        Machine(WIDE.operators, 1).encode(circuit)
    with pytest.raises(SmgjaxError, match="tanh is not in this language"):
        Machine(PAPER.operators, 12).encode(circuit)
    with pytest.raises(SmgjaxError, match="reads popularity"):
        trace(parse("popularity"))(*inputs()[:2])
