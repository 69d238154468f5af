import numpy as np
import pytest

from smgjax.models import closed_form
from tests.models.oracle import small_matrix, sparse


def test_popularity_counts_users():
    scores = closed_form.popularity(sparse([[1, 1, 0], [1, 0, 0]]))
    np.testing.assert_array_equal(scores(np.array([1, 0])), [[2, 1, 0]] * 2)


@pytest.mark.parametrize("shape", [(13, 17), (17, 13)])
@pytest.mark.parametrize("block_floats", [40, 10**6])
def test_ease_is_a_ridge_regression_of_each_item_on_the_others(shape, block_floats, monkeypatch):
    monkeypatch.setattr(closed_form, "BLOCK_FLOATS", block_floats)
    matrix, exact = small_matrix(*shape), np.zeros(shape)
    for item in range(shape[1]):
        others = np.delete(matrix, item, axis=1)
        gram = others.T @ others + 3 * np.eye(shape[1] - 1)
        exact[:, item] = others @ np.linalg.solve(gram, others.T @ matrix[:, item])
    users = np.arange(shape[0])[::-1]
    np.testing.assert_allclose(closed_form.ease(sparse(matrix), 3)(users), exact[users], atol=1e-10)


def test_wals_reaches_the_optimum_that_exact_solves_reach(monkeypatch):
    """With as many factors as items the problem is convex in the scores, so the start is moot."""
    monkeypatch.setattr(closed_form, "SWEEPS", 150)
    matrix, ridge, alpha = small_matrix(), 2.0, 5.0
    weights = np.where(matrix, alpha, 1)

    def solve(fixed, weights, targets):
        grams = np.einsum("ri,ia,ib->rab", weights, fixed, fixed) + ridge * np.eye(fixed.shape[1])
        return np.linalg.solve(grams, (weights * targets @ fixed)[..., None])[..., 0]

    items = np.random.default_rng(1).standard_normal((matrix.shape[1],) * 2)
    for _ in range(300):
        users = solve(items, weights, matrix)
        items = solve(users, weights.T, matrix.T)
    found = closed_form.wals(sparse(matrix), ridge, alpha)(np.arange(len(matrix)))
    np.testing.assert_allclose(found, users @ items.T, atol=2e-3)
    assert not found[1].any() and not found[:, 2].any()
