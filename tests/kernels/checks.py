"""Each kernel against its reference. As a program, it runs a compact set on a fresh build."""

import functools
import os

import jax
import jax.numpy as jnp
import numpy as np
from scipy.sparse import csr_array

from smgjax.kernels import build, calls
from smgjax.kernels.program import to_program
from smgjax.metrics.circuit import to_circuit
from smgjax.metrics.factoring import factor
from smgjax.metrics.hoisting import hoist
from smgjax.metrics.parsing import parse
from smgjax.metrics.printing import to_text
from smgjax.metrics.tracing import MAX_LEARNED, FormulaParams, trace
from smgjax.models import adam
from smgjax.models.interactions import to_interactions
from smgjax.models.propagation import propagate
from smgjax.models.sampler import Sampler
from tests.kernels import host_checks
from tests.metrics import oracle
from tests.ranking.oracle import assert_ranks, random_world

EVERY_PRIMITIVE = parse(
    "tanh(learned(2) * cos(u * weights, v + ones)) - symlog(l1_distance(u, v)) * popularity"
    " + softplus(-dot(u, v)) / (1 + l1_norm(unit(-u - scale(v, 2)))) ** learned(0.5)"
    " + lexical * dot(u, v)"
)


def on_any_threads(function, *arguments):
    """The function's results, which must have the same bits with and without spare threads."""
    results = []
    for spare in (3, 0):
        build.set_spare_threads(spare)
        results.append(jax.device_get(function(*arguments)))
    for shared, alone in zip(*map(jax.tree.leaves, results), strict=True):
        assert shared.tobytes() == alone.tobytes()
    return results[0]


def normal(rng, *shape):
    return jnp.asarray(rng.normal(size=shape).astype(np.float32))


def check_table(width, layers, batch, users=23, items=31):
    """`gather` and `descend`, on a graph with a user and an item that have no pair."""
    rng = np.random.default_rng(0)
    pairs = rng.random((users, items)) < rng.uniform(0, 12 / items, (users, 1))
    pairs[1] = True
    pairs[0] = pairs[:, 0] = False
    data = to_interactions(csr_array(pairs.astype(np.float32)), "edges")
    rows = (
        jnp.asarray(rng.integers(users, size=batch, dtype=np.int32)),
        jnp.asarray(rng.integers(users, users + items, (2, batch), dtype=np.int32)),
    )
    visited = rows[0][::2], rows[1][:1]
    table, mean = (normal(rng, users + items, width) for _ in range(2))
    state = table, mean, jnp.asarray(rng.uniform(0.1, 1, table.shape).astype(np.float32))
    slopes = normal(rng, batch, width), normal(rng, 2, batch, width)
    update = jax.device_put((np.float32(0.1), np.float32(0.02), np.int32(batch % 7)))

    @jax.jit
    def reference(state, data):
        def lookup(table):
            propagated = propagate(table, data, layers)
            return tuple(propagated[each] for each in rows), sum(
                (table[x] ** 2).sum() for x in visited
            )

        (vectors, _), backward = jax.vjp(lookup, state[0])
        (gradient,) = backward((slopes, update[1] / 2))
        return vectors, adam.descend(adam.Learning(*state), gradient, adam.Update(*update))

    @jax.jit
    def native(state, data):
        graph = {"users": users, "layers": layers}
        vectors = calls.gather(state[0], data.graph, *rows, **graph)
        return vectors, calls.descend(state, data.graph, rows, slopes, update, visited, **graph)

    results = on_any_threads(native, state, data), reference(state, data)
    for found, expected in zip(*map(jax.tree.leaves, results), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def score_inputs(width, batch, choices):
    rng = np.random.default_rng(0)
    params = FormulaParams(normal(rng, MAX_LEARNED) / 20, normal(rng, width))
    u, v = normal(rng, batch, width), normal(rng, choices, batch, width)
    return u, v, params, normal(rng, choices, batch, 2), normal(rng, choices, batch)


def _with_gradient(score, u, v, params, features, slopes):
    value, backward = jax.vjp(lambda *learned: score(*learned, features), u, v, params)
    return value, backward(slopes)


@jax.jit
def _score(program, *inputs):
    return _with_gradient(lambda u, v, p, f: calls.score(program, p, u, v, f), *inputs)


def native_score(tree, inputs):
    return on_any_threads(_score, to_program(hoist(to_circuit(tree, expand=True))), *inputs)


def traced_score(tree, inputs):
    return jax.jit(functools.partial(_with_gradient, trace(tree)))(*inputs)


def check_score(tree, inputs):
    """`score` and its gradient against the traced formula."""
    _assert_close(native_score(tree, inputs), traced_score(tree, inputs))


def _assert_close(*results):
    for found, expected in zip(*map(jax.tree.leaves, jax.device_get(results)), strict=True):
        assert np.isfinite(expected).all()
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=2e-5 * np.abs(expected).max())


def check_score_in_tables(tree, width, batch, choices, users=9, items=14):
    """Against the traced formula on the rows that JAX picks out, many of which come twice."""
    rng = np.random.default_rng(1)
    *_, params, _, slopes = score_inputs(width, batch, choices)
    tables = normal(rng, users, width), normal(rng, items, width)
    inputs = *tables, params, normal(rng, items, 2), slopes
    u, v = rng.integers(users - 1, size=batch), rng.integers(items, size=(choices, batch))
    program = to_program(hoist(to_circuit(tree, expand=True)))

    def native(users, items, params, features):
        return calls.score_in_tables(
            program, params, users, items, features, jax.device_put((u, v))
        )

    def traced(users, items, params, features):
        return trace(tree)(users[u], items[v], params, features[v])

    found = on_any_threads(jax.jit(functools.partial(_with_gradient, native)), *inputs)
    _assert_close(found, jax.jit(functools.partial(_with_gradient, traced))(*inputs))


def check_nth_missing(choices, users=40, items=70):
    """Against each user's list of the items that they lack."""
    rng = np.random.default_rng(0)
    has = rng.permuted(
        np.arange(items) < np.r_[1, items - 1, rng.integers(1, items, users - 2)][:, None], axis=1
    )
    train = csr_array(has.astype(np.float32))
    degree = np.diff(train.indptr)
    ranks = rng.integers(items - degree, size=(choices, users))
    ranks[:1, ::3], ranks[:1, 1::3] = 0, (items - degree - 1)[1::3]
    arguments = Sampler().urn(train).gaps, *jax.device_put((train.indptr[:-1], degree, ranks))
    expected = np.stack([np.flatnonzero(~has[user])[ranks[:, user]] for user in range(users)], 1)
    np.testing.assert_array_equal(calls.nth_missing(*arguments), expected)


def check_random_scores(count, inputs):
    """`score` and its gradient against NumPy and finite differences."""
    telling = [
        oracle.assert_value_and_gradient(tree, *native_score(tree, inputs), *inputs)
        for tree in oracle.random_trees(count, seed=3)
    ]
    assert sum(telling) >= 0.6 * count


def top_k_inputs(world):
    seen = csr_array(world.seen)
    spans = np.stack([seen.indptr[:-1], seen.indptr[1:]], axis=1).astype(np.int32)
    arrays = world.users, (world.items, world.features), (spans, seen.indices.astype(np.int32))
    return jax.device_put(arrays)


_top_k = jax.jit(calls.top_k, static_argnums=6)


def native_top_k(circuit, world, k, count, lexical=None):
    arguments = world.params, *top_k_inputs(world), jnp.int32(count), k, lexical
    return on_any_threads(_top_k, to_program(circuit), *arguments)


def check_top_k(trees, users, items, width, k):
    """`top_k` of each formula against brute force, and of its factored form against that form."""
    world = random_world(users, items, width)
    lexical = normal(np.random.default_rng(1), users, items)
    of_pairs = np.stack(np.broadcast_arrays(world.features[:, 0], lexical), axis=-1)
    for tree in trees:
        circuit = to_circuit(tree, expand=True)
        exact, tolerance = world._replace(features=of_pairs).scores(tree)
        best, scores, _ = native_top_k(circuit, world, k, users, lexical)
        assert_ranks(best, scores, exact, tolerance, world.seen, to_text(tree))
        if tree is EVERY_PRIMITIVE:
            best, scores, finite = native_top_k(factor(circuit), world, k, users, lexical)
            assert finite.all() and np.isfinite(tolerance).all()
            assert_ranks(best, scores, exact, tolerance + 1e-4, world.seen)


def main():
    os.environ.pop("LD_PRELOAD", None)  # The compiler need not run under the sanitizer.
    assert build.unavailable() is None, build.unavailable()
    for width, layers, batch in [(5, 0, 9), (64, 0, 40), (19, 3, 2), (64, 2, 40)]:
        check_table(width, layers, batch)
    check_score(EVERY_PRIMITIVE, score_inputs(16, 531, 2))
    check_score_in_tables(EVERY_PRIMITIVE, 16, 531, 2)
    check_score_in_tables(EVERY_PRIMITIVE, 7, 19, 1)
    check_nth_missing(11)
    check_random_scores(20, score_inputs(7, 19, 3))
    check_top_k([EVERY_PRIMITIVE, *oracle.random_trees(10)], 7, 131, 5, 4)
    check_top_k([EVERY_PRIMITIVE], 515, 33, 16, 33)
    host_checks.check_all()
    library = build._loaded()
    print(library.smgjax_lanes(), library._name)


if __name__ == "__main__":
    main()
