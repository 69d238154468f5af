"""One tiny problem that the tests share, so that they share compiled code too."""

import functools
from pathlib import Path

import jax
import numpy as np
import pytest

from smgjax.kernels import build
from smgjax.metrics import operators as op
from smgjax.metrics.language import PAPER, covering
from smgjax.metrics.parsing import parse
from smgjax.metrics.tree import Kind, Operator
from smgjax.training.config import ComputeConfig, TrainingConfig
from smgjax.training.jobs import Job
from smgjax.training.population import make_fit
from smgjax.training.setup import set_up
from tests.models.oracle import DIMENSIONS, communities

ROOT = Path(__file__).parents[2]
HOLDOUT = communities()
CUBE = Operator(
    "cube",
    (Kind.VECTOR,),
    Kind.VECTOR,
    lambda a: a * a * a,
    expand=lambda gate, a: gate(op.HADAMARD, a, gate(op.HADAMARD, a, a)),
)
"""A user's own operator."""

FORMULAS = [
    parse(text, [CUBE])
    for text in (
        "dot(u, v)",
        "times(learned(3), cos(u, hadamard(weights, v)))",
        "minus(popularity, l2_distance(u, scale(v, 2)))",
        "dot(add(u, cube(u)), project(u, add(unit(v), v)))",
        "l1_norm(add(u, v))",
    )
]
LANGUAGE = covering(FORMULAS, PAPER)
ROUTES = {
    "native": ComputeConfig(kernels="native", schedule="cores"),
    "jax": ComputeConfig(kernels="jax", schedule="cores"),
    "vmap": ComputeConfig(kernels="jax", schedule="vmap"),
}
TOLERANCE = 1e-4
"""How far a trained vector's entry may differ between routes, after `EPOCHS` epochs."""
EPOCHS = 3


def setup_for(compute, language=LANGUAGE, **settings):
    if compute.kernels == "native" and (reason := build.unavailable()):
        pytest.skip(reason)
    usual = {"encoder": "lightgcn", "dimensions": DIMENSIONS, "k": 5}
    usual |= {"layers": 2} if (usual | settings)["encoder"] == "lightgcn" else {}
    return set_up(HOLDOUT, TrainingConfig(**usual | settings), compute, language)


@functools.cache
def fit_for(route):
    """Under vmap a group holds three, so the five formulas make a full group and a padded one."""
    return make_fit(setup_for(ROUTES[route]), HOLDOUT, 3)


def job(metric, seed=0, epochs=EPOCHS, **options):
    metric = op.named(metric) if isinstance(metric, str) else metric
    candidate = setup_for(ROUTES["jax"]).candidate(metric)
    return Job(candidate, seed, epochs, **{"keep": frozenset({"model", "per_user"})} | options)


def population():
    return [job(metric, seed) for seed, metric in enumerate(FORMULAS)]


def assert_agree(found, expected, tolerance=TOLERANCE):
    for one, other in zip(found, expected, strict=True):
        assert (one.status, one.epochs) == (other.status, other.epochs)
        assert one.status == "ok"
        for arrays in zip(*map(jax.tree.leaves, (one.model, other.model)), strict=True):
            np.testing.assert_allclose(*arrays, rtol=0, atol=tolerance)
        assert one.measures == pytest.approx(other.measures, abs=50 * tolerance)
