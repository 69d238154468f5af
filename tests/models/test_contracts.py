"""What every encoder and every baseline in the registries must do."""

import subprocess
import sys

import jax
import numpy as np
import pytest

from smgjax.models.interactions import Batch
from smgjax.models.registry import BASELINES, ENCODERS
from tests.models import oracle
from tests.models.oracle import DIMENSIONS, ITEMS, USERS

pytestmark = pytest.mark.usefixtures("unoptimised")

MODELS = [(encoder, baseline) for encoder in ENCODERS for baseline in (None, *BASELINES)]
ON_TEXT = ("hashing", "dssm", "siamese")
CASES = [(name, None, name in ON_TEXT) for name in ENCODERS] + [("vae", None, True)]
CASES += [(name, "transcf", False) for name in ("mf", "lightgcn", "ncf", "dnn")]
BATCH = Batch(np.array([0, 3, 3, 12]), np.array([[1, 16, 0, 5], [2, 2, 7, 16]]))


def build(encoder, baseline):
    base = ENCODERS[encoder](2)
    return (base, None) if baseline is None else BASELINES[baseline](base)


@pytest.mark.parametrize(("name", "baseline"), MODELS)
def test_equal_settings_give_equal_models_so_that_compiled_code_is_shared(name, baseline):
    assert len({build(name, baseline), build(name, baseline)}) == 1


@pytest.mark.parametrize(("name", "baseline", "on_text"), CASES)
def test_an_encoder_is_seeded_and_looks_up_what_it_applies(name, baseline, on_text):
    encoder, _ = build(name, baseline)

    @jax.jit
    def run(key, data):
        params = encoder.init(key, data, DIMENSIONS)
        kept = encoder.project(params, np.False_)
        return params, kept, encoder.apply(params, data), encoder.lookup(params, data, BATCH)

    data = oracle.with_bags(on_text)[0]
    first, again, other = (jax.device_get(run(jax.random.key(seed), data)) for seed in (0, 0, 1))
    params, kept, (users, items), lookup = first
    assert (len(users), len(items), users.shape[1]) == (USERS, ITEMS, items.shape[1])
    assert all(leaf.dtype == np.float32 for leaf in jax.tree.leaves(first))
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(first))
    jax.tree.map(np.testing.assert_array_equal, first, again)
    jax.tree.map(np.testing.assert_array_equal, params, kept)
    assert np.allclose(users, other[2][0]) == (name == "frozen")
    np.testing.assert_allclose(lookup.u, users[BATCH.users], atol=1e-6)
    np.testing.assert_allclose(lookup.v, items[BATCH.items], atol=1e-6)
    assert lookup.squares > 0


@pytest.mark.parametrize("baseline", BASELINES)
@pytest.mark.parametrize("dimensions", [2, 24])
def test_a_grid_holds_the_score_of_each_pair(baseline, dimensions):
    _, scorer = build("mf", baseline)
    params = jax.jit(scorer.init, static_argnums=1)(jax.random.key(0), dimensions)
    params, program = oracle.jiggled(params, 0), scorer.encode(baseline)
    rng = np.random.default_rng(0)
    u, v = (rng.standard_normal((rows, dimensions), np.float32) for rows in (5, 7))
    grid = jax.jit(scorer.grid)(program, params, u, v, np.zeros((7, 1)))
    pairs = jax.jit(scorer.score)(program, params, u, v[:, None].repeat(5, 1), np.zeros((7, 5, 1)))
    np.testing.assert_allclose(grid, pairs.T, rtol=1e-5, atol=1e-5)
    assert len(np.unique(grid)) > 30


def test_plain_runs_do_not_import_flax():
    code = "import sys, smgjax.training.population; sys.exit('flax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
