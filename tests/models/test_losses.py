import jax
import numpy as np
import pytest

from smgjax.models.losses import LOSSES
from tests.models import oracle

pytestmark = pytest.mark.parametrize("loss", LOSSES.values(), ids=list(LOSSES))


def value_and_gradient(loss, scores):
    function = jax.value_and_grad(lambda row: loss.apply(row[0], row[1:]))
    return jax.jit(jax.vmap(function))(np.asarray(scores, np.float32))


def test_value_and_gradient_agree_with_numpy(loss):
    scores, direction = np.random.default_rng(0).normal(0, 2, (2, 20, 1 + loss.negatives))
    value, gradient = value_and_gradient(loss, scores)
    exact = oracle.LOSSES[loss.name]
    np.testing.assert_allclose(value, exact(scores.T), atol=1e-5 * loss.sharpness)
    slopes = oracle.slope_along(exact, scores.T, direction.T)
    np.testing.assert_allclose(
        (gradient * direction).sum(axis=1), slopes, atol=1e-5 * loss.sharpness
    )


def test_extreme_scores_give_the_limits(loss):
    scores = np.zeros((2, 1 + loss.negatives))
    scores[:, 0] = 1e30, -1e30
    value, gradient = value_and_gradient(loss, scores)
    slope = {"dssm": 10, "siamese": 10, "none": 0}.get(loss.name, 1)
    np.testing.assert_allclose(value, [0, slope * 1e30], rtol=1e-5)
    np.testing.assert_allclose(gradient[:, 0], [0, -slope], atol=1e-6)
    assert np.isfinite(gradient).all()
