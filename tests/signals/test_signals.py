import numpy as np
import pytest

from smgjax.deadlines import DeadlineError, ticking
from smgjax.signals.contract import Observed
from smgjax.signals.registry import REFERENCES
from tests.models.oracle import small_matrix, sparse
from tests.signals.world import fitted, known_scores, without_times


def scores(name, matrix, histories=None, **settings):
    arrays = REFERENCES[name].fit(Observed.of(without_times(matrix)), **settings)
    return REFERENCES[name].score(arrays, sparse(matrix if histories is None else histories))


def test_popularity_counts_users():
    np.testing.assert_array_equal(scores("popularity", [[1, 1, 0], [1, 0, 0]]), [[2, 1, 0]])


@pytest.mark.usefixtures("either_route")
@pytest.mark.parametrize("shape", [(13, 17), (17, 13), (7, 23)])
@pytest.mark.parametrize(("block_floats", "pivots"), [(40, 4), (10**6, 256)])
def test_ease_is_a_ridge_regression_of_each_item_on_the_others(
    shape, block_floats, pivots, monkeypatch
):
    monkeypatch.setattr("smgjax.signals.linear.BLOCK_FLOATS", block_floats)
    monkeypatch.setattr("smgjax.signals.ease._PIVOTS_AT_ONCE", pivots)
    histories = np.vstack([small_matrix(*shape), np.eye(3, shape[1]) + np.eye(3, shape[1], 5)])
    matrix, exact = small_matrix(*shape), np.zeros(histories.shape)
    for item in range(shape[1]):
        others = np.delete(matrix, item, axis=1)
        gram = others.T @ others + 3 * np.eye(shape[1] - 1)
        weights = np.linalg.solve(gram, others.T @ matrix[:, item])
        exact[:, item] = np.delete(histories, item, axis=1) @ weights
    found = scores("ease", matrix, histories, regularisation=3)
    np.testing.assert_allclose(found, exact, atol=1e-6)


@pytest.mark.usefixtures("either_route")
def test_wals_reaches_the_optimum_that_exact_solves_reach():
    """With at least as many factors as items the problem is convex in the scores."""
    matrix, ridge, alpha = small_matrix(), 2.0, 5.0
    weights = np.where(matrix, alpha, 1)

    def solve(fixed, weights, targets):
        grams = np.einsum("ri,ia,ib->rab", weights, fixed, fixed) + ridge * np.eye(fixed.shape[1])
        return np.linalg.solve(grams, (weights * targets @ fixed)[..., None])[..., 0]

    items = np.random.default_rng(1).standard_normal((matrix.shape[1],) * 2)
    for _ in range(300):
        users = solve(items, weights, matrix)
        items = solve(users, weights.T, matrix.T)
    data = without_times(matrix)
    found = known_scores(
        fitted("wals", data, l2=ridge, alpha=alpha, nu=0, factors=19, sweeps=150), data
    )
    np.testing.assert_allclose(found, users @ items.T, atol=2e-3)
    assert not found[1].any() and not found[:, 2].any()


def test_the_reference_wals_is_the_signal_with_one_ridge_for_every_row():
    data = without_times(small_matrix())
    signal = fitted("wals", data, l2=2, alpha=5, nu=0, factors=64, sweeps=15)
    found = scores("wals", small_matrix(), regularisation=2, alpha=5)
    np.testing.assert_allclose(found, known_scores(signal, data), atol=1e-5)


@pytest.mark.parametrize(("deadline", "stopped_at"), [(1000, None), (50, 3)])
def test_work_is_given_up_once_its_pace_shows_that_it_cannot_end_in_time(
    monkeypatch, deadline, stopped_at
):
    """The first step takes 10 s, as if it compiled, and each of 99 more takes 0.6."""
    tick, stopped = ticking(deadline), None
    for step in range(1, 101):
        monkeypatch.setattr("time.monotonic", lambda step=step: 9.4 + 0.6 * step)
        try:
            tick(step / 100)
        except DeadlineError:
            stopped = stopped or step
    assert stopped == stopped_at
