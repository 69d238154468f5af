"""The lecture's objectives, against dense NumPy."""

import jax
import numpy as np
import pytest

from smgjax.models.autoencoders import Autoencoder, Hashing, Vae
from smgjax.models.bags import times, to_bags
from smgjax.models.interactions import Batch
from smgjax.models.towers import Dnn, Dssm
from tests.models import oracle
from tests.models.oracle import DIMENSIONS

pytestmark = pytest.mark.usefixtures("unoptimised")

KEY = jax.random.key(1)


def head(params, sums):
    kernel, bias = (np.asarray(params["layer"][name], float) for name in ("kernel", "bias"))
    return np.tanh(sums) @ (kernel / np.linalg.norm(kernel, axis=0)) + bias / 128


def prepared(encoder, data):
    params = jax.jit(encoder.init, static_argnums=2)(jax.random.key(0), data, DIMENSIONS)
    return oracle.jiggled(params, 0, share=3)


@pytest.mark.parametrize("by_edges", [False, True])
def test_a_sparse_product_and_its_gradient(by_edges):
    rng = np.random.default_rng(0)
    matrix = oracle.small_matrix() * rng.random((oracle.USERS, oracle.ITEMS), np.float32)
    table, slope = (rng.random((rows, 3), np.float32) for rows in matrix.shape[::-1])

    @jax.jit
    def run(bags, table, slope):
        value, backward = jax.vjp(lambda each: times(bags, each), table)
        return value, backward(slope)[0]

    value, gradient = run(to_bags(oracle.sparse(matrix), by_edges=by_edges), table, slope)
    np.testing.assert_allclose(value, matrix @ table, rtol=1e-5)
    np.testing.assert_allclose(gradient, matrix.T @ slope, rtol=1e-5)


@pytest.mark.parametrize(
    ("encoder", "on_text"),
    [(Autoencoder(), False), (Autoencoder(), True), (Vae(), False), (Hashing(), True)],
    ids=repr,
)
def test_an_autoencoders_loss(encoder, on_text):
    data, users, items = oracle.with_bags(on_text)
    params, x = prepared(encoder, data), items if on_text else users
    batch = Batch(np.array([0]), np.array([[0]]), KEY)
    found = jax.jit(encoder.lookup)(params, data, batch).penalty
    sums, costs = x @ params.tower.first, 0
    codes = head(params.tower.head, sums)
    if isinstance(encoder, Vae):
        variances = np.exp(head(params.spread, sums) - 4)
        costs = 0.5 * (variances + codes**2 - np.log(variances) - 1).sum(axis=1) / x.shape[1]
        codes = codes + np.sqrt(variances) * np.asarray(jax.random.normal(KEY, codes.shape))
    if isinstance(encoder, Hashing):
        codes = np.where(codes > 0, 1, -1) / np.sqrt(DIMENSIONS)
    errors = ((x - codes @ params.decoder.T / np.sqrt(x.shape[1])) ** 2).sum(axis=1)
    assert found == pytest.approx(np.mean(errors + costs), rel=1e-5)


@pytest.mark.parametrize("shared", [False, True])
def test_the_towers_of_a_dssm(shared):
    data, *rows = oracle.with_bags(on_text=True)
    params = prepared(Dssm(shared=shared), data)
    assert len(params) == 2 - shared
    found = jax.jit(Dssm(shared=shared).apply)(params, data)
    for vectors, x, tower in zip(found, rows, (params[0], params[-1]), strict=True):
        np.testing.assert_allclose(vectors, head(tower.head, x @ tower.first), atol=1e-5)


def test_a_history_never_holds_the_item_that_is_predicted():
    data, histories, _ = oracle.with_bags(on_text=False)
    params, (users, items) = prepared(Dnn(), data), histories.nonzero()
    found = jax.jit(Dnn().lookup)(params, data, Batch(users, items[None], KEY)).u
    rest = (histories[users] > 0) * (np.arange(oracle.ITEMS) != items[:, None])
    rest = rest / np.sqrt(rest.sum(axis=1, keepdims=True).clip(1))
    np.testing.assert_allclose(found, head(params.tower.head, rest @ params.tower.first), atol=1e-5)
