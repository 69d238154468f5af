import subprocess
import sys

import jax
import numpy as np
import pytest

from smgjax.models.interactions import to_interactions
from smgjax.models.mlp import MlpScorer
from smgjax.models.ncf import Ncf
from smgjax.models.registry import BASELINES
from smgjax.models.tables import TableParams, Tables
from smgjax.models.transcf import WithNeighbours
from smgjax.ranking.full import Blocks, Model, rank, to_catalogue
from tests.models import oracle
from tests.models.oracle import DIMENSIONS


def vectors(*rows, width=DIMENSIONS):
    rng = np.random.default_rng(0)
    return [rng.standard_normal((each, width), np.float32) for each in rows]


def start(function, dimensions=DIMENSIONS):
    return jax.jit(function, static_argnums=1)(jax.random.key(0), dimensions)


def test_towers_start_as_the_identity():
    u, v = vectors(5, 7)
    mapped = jax.jit(Ncf().apply_head)(start(Ncf().init_head), u, v)
    np.testing.assert_allclose(np.concatenate(mapped), np.concatenate([u, v]), atol=1e-5)


def test_the_mlp_halves_in_width():
    params = jax.eval_shape(lambda key: MlpScorer().init(key, 64), jax.random.key(0))
    shapes = [params[name]["kernel"].shape for name in ("user", "second", "third", "output")]
    assert shapes == [(64, 64), (64, 32), (32, 16), (16, 1)]


def test_the_mlp_takes_its_parameters_as_flat_leaves_too():
    params, (u, v) = oracle.jiggled(start(MlpScorer().init), 0), vectors(5, 7)
    grid = jax.jit(MlpScorer().grid)(None, tuple(jax.tree.leaves(params)), u, v, np.zeros((7, 1)))
    exact = oracle.perceptron(oracle.doubles(params), u[:, None], v)
    np.testing.assert_allclose(grid, exact, atol=1e-5)


def test_transcf_puts_each_neighbourhood_mean_beside_its_vector():
    matrix = oracle.small_matrix()
    data = to_interactions(oracle.sparse(matrix), "csr")
    (table,) = vectors(sum(matrix.shape))
    found = jax.jit(WithNeighbours(Tables()).apply)(TableParams(table), data)
    own = table[data.user_rows], table[data.item_rows]
    for side, *halves in zip(found, own, oracle.neighbour_means(matrix, *own), strict=True):
        np.testing.assert_allclose(side, np.hstack(halves), atol=1e-6)


def test_transcf_clips_rows_to_the_unit_ball_when_an_epoch_ends():
    params = TableParams(np.array([[3, 4], [0.3, 0.4], [0, 0]], np.float32))
    project = jax.jit(WithNeighbours(Tables()).project)
    np.testing.assert_allclose(project(params, True).table, [[0.6, 0.8], [0.3, 0.4], [0, 0]], 1e-6)
    np.testing.assert_array_equal(project(params, False).table, params.table)


def test_transcf_clips_no_rows_beneath_a_graph():
    params = TableParams(np.array([[3, 4]], np.float32))
    kept = WithNeighbours(Tables(layers=3)).project(params, True)
    np.testing.assert_array_equal(kept.table, [[3, 4]])


@pytest.mark.parametrize("baseline", BASELINES)
def test_the_top_k_is_numpys_at_any_block_size(baseline):
    _, scorer = BASELINES[baseline](Tables())
    params, (u, v) = oracle.jiggled(start(scorer.init), 0), vectors(37, 211)
    seen = oracle.small_matrix(37, 211)
    if baseline == "mlp":
        exact = oracle.perceptron(oracle.doubles(params), u[:, None], v)
    else:
        (own, n), (item, m) = np.split(u[:, None], 2, axis=-1), np.split(v, 2, axis=-1)
        exact = -np.sum((own + n * m - item) ** 2, axis=-1)
    expected = np.argsort(np.where(seen, np.inf, -exact), axis=1)[:, :10]
    catalogue = to_catalogue(oracle.sparse(seen), np.zeros((211, 1), np.float32))
    for blocks in (Blocks(), Blocks(users=10, floats=700)):
        top = rank(scorer, baseline, Model(u, v, params), catalogue, np.arange(37), 10, blocks)
        np.testing.assert_array_equal(top.items, expected)


LARGE_RANKING = """
import pathlib, re, jax, numpy as np, scipy.sparse
from smgjax.models.mlp import MlpScorer
from smgjax.ranking.full import Model, rank, to_catalogue

rng = np.random.default_rng(0)
u, v = (rng.standard_normal((rows, 16), np.float32) for rows in (1024, 100_000))
scorer = MlpScorer()
params = jax.jit(scorer.init, static_argnums=1)(jax.random.key(0), 16)
catalogue = to_catalogue(scipy.sparse.csr_array((1024, 100_000)), v[:, :1])
top = rank(scorer, "mlp", Model(u, v, params), catalogue, np.arange(1024), 20)
last = np.asarray(jax.jit(scorer.grid)(None, params, u[-1:], v, v[:, :1]))[0]
assert top.items[-1].tolist() == np.argsort(-last)[:20].tolist()
print(re.search(r"VmHWM:\\s*(\\d+) kB", pathlib.Path("/proc/self/status").read_text())[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Reads the peak memory from /proc.")
@pytest.mark.slow
def test_the_mlp_ranks_100_000_items_for_1024_users_in_under_2_gb():
    """With 16 dimensions, to be quick. The first layer for all pairs would still take 6.5 GB."""
    done = subprocess.run([sys.executable, "-c", LARGE_RANKING], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) * 1024 < 2e9
