"""Fitting many sums' weights at once."""

import jax.numpy as jnp
import numpy as np
import pytest

from smgjax.blending import population
from smgjax.kernels import build, sparse
from tests.blending import oracle

K = 5
X, LISTED, GAINS = oracle.lists(users=150, places=37, terms=4)
SUMS = [[0], [0, 1], [3, 2, 1, 0], [2], [1, 3]]


def judged(sums=SUMS, x=X, gains=GAINS, start=0.0):
    starts = np.array([[start * (place < len(own)) for place in range(4)] for own in sums])
    formulas = [[jnp.asarray(x[term]) for term in own] for own in sums]
    return population.fit_and_judge(formulas, starts, population.to_targets(LISTED, gains), K)


@pytest.mark.usefixtures("either_route")
def test_weights_are_scipys_and_each_half_is_judged_by_the_others(monkeypatch):
    monkeypatch.setattr(population, "_NEAR_ENOUGH", 1e-2)
    found = judged()
    for row, own in enumerate(SUMS):
        halves = [(X[own, half], LISTED[half], GAINS[half]) for half in range(2)]
        weights = [oracle.best_weights(*half) for half in halves]
        expected = sum(oracle.ndcg(w, *x, K) for w, x in zip(weights[::-1], halves, strict=True))
        assert found.ndcg[row] == pytest.approx(expected, rel=1e-3)
        pooled = oracle.best_weights(X[own], LISTED, GAINS, 2 * population.PRIOR)
        np.testing.assert_allclose(found.weights[row, : len(own)], pooled, atol=3e-3)
        assert not found.weights[row, len(own) :].any()
    assert found.smooth[:3] == pytest.approx(found.ndcg[:3], rel=0.2)


@pytest.mark.usefixtures("either_route")
@pytest.mark.parametrize("start", [0.0, 1.0, -4.0, 30.0])
def test_from_any_start_the_weights_end_well_within_their_errors(start):
    found = judged(start=start)
    for row, own in enumerate(SUMS):
        misses = found.weights[row, : len(own)] - oracle.best_weights(X[own], LISTED, GAINS)
        assert (np.abs(misses) < 0.5 * found.errors[row, : len(own)]).all()
        assert found.errors[row, : len(own)].max() < 0.1


@pytest.mark.usefixtures("either_route")
def test_an_error_is_that_of_the_losss_curvature():
    found, step = judged([[0]]), 0.01
    losses = [oracle.loss(found.weights[0, :1] + x, X[:1], LISTED, GAINS) for x in (-step, 0, step)]
    assert found.errors[0, 0] == pytest.approx(step / np.diff(losses, 2)[0] ** 0.5, rel=0.05)


@pytest.mark.parametrize("in_step", [1, 3])
def test_the_kernels_equal_vmap(in_step, monkeypatch):
    if reason := build.unavailable():
        pytest.skip(reason)
    monkeypatch.setitem(population._IN_STEP, "cpu", in_step)
    with sparse.kernels(True):
        native = judged()
    with sparse.kernels(False):
        for mapped, expected in zip(judged(), native, strict=True):
            np.testing.assert_allclose(mapped, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.usefixtures("either_route")
def test_a_formulas_result_does_not_depend_on_the_others():
    for alone, among in zip(judged(SUMS[1:2]), judged(), strict=True):
        np.testing.assert_allclose(alone[0], among[1], rtol=1e-6)


@pytest.mark.usefixtures("either_route")
def test_a_term_of_zeros_gets_no_weight_and_ties_keep_the_shortlists_order():
    found = judged([[0]], x=0 * X)
    expected = (GAINS[..., :K] / np.log2(np.arange(K) + 2)).sum()
    assert not found.weights.any() and found.ndcg[0] == pytest.approx(expected, rel=1e-5)


@pytest.mark.usefixtures("either_route")
def test_a_term_given_twice_shares_its_weight():
    found = judged([[0], [0, 0]])
    assert found.weights[1, :2] == pytest.approx([found.weights[0, 0] / 2] * 2, rel=0.01)


@pytest.mark.usefixtures("either_route")
def test_with_nothing_wanted_all_is_zero():
    found = judged(gains=0 * GAINS, start=1.0)
    np.testing.assert_allclose(np.c_[found.weights, found.ndcg, found.smooth], 0, atol=1e-6)


def test_a_feature_is_centred_for_each_user_and_has_a_spread_of_one():
    offsets = np.arange(150)[:, None]
    feature, spread = population.to_feature(np.where(LISTED, 3 * X[0] + offsets, np.nan), LISTED)
    means = X[0].sum(-1, keepdims=True) / LISTED.sum(-1, keepdims=True).clip(1)
    np.testing.assert_allclose(feature * spread, 3 * (X[0] - means) * LISTED, atol=1e-3)
    assert np.asarray(feature)[LISTED].std() == pytest.approx(1, rel=1e-4)
    for useless in (0.1 * offsets + 0 * X[0], X[0] + np.inf):
        feature, spread = population.to_feature(useless, LISTED)
        assert spread == 0 and not feature.any()
