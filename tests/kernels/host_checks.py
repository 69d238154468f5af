"""The kernels that are called without JAX, each against dense NumPy."""

import numpy as np
from scipy.sparse import csr_array

from smgjax.blending import population
from smgjax.kernels import sparse
from tests.blending import oracle


def integers(rng, rows, columns, least=1):
    """Sums of them are exact. The last row and the first column are empty, if there are others."""
    matrix = rng.integers(least, 4, (rows, columns)) * (rng.random((rows, columns)) < 0.4)
    matrix[max(1, rows - 1) :] = matrix[:, : min(1, columns - 1)] = 0
    return np.float32(matrix)


def check_products(rows, inner, width):
    rng = np.random.default_rng(0)
    a, b = integers(rng, rows, inner, -3), integers(rng, inner, width, -3)
    for right in (b, np.asfortranarray(b, np.float64), csr_array(b)):
        np.testing.assert_array_equal(sparse.product(csr_array(a), right), a @ b)


def check_strongest(rows, inner, width, count, diagonal):
    rng = np.random.default_rng(0)
    a, b = integers(rng, rows, inner), integers(rng, inner, width)
    whole = a @ b * (1 - np.eye(rows, width, diagonal))
    np.put_along_axis(whole, np.argsort(-whole, kind="stable")[:, count:], 0, axis=1)
    found = sparse.strongest(csr_array(a), csr_array(b), count, diagonal)
    np.testing.assert_array_equal(found.toarray(), whole)


def check_best_places(width, count, rows=9):
    rng = np.random.default_rng(0)
    scores = rng.choice(np.float32([0, -0.0, np.nan, np.inf, -np.inf, -2, -1, 1, 2]), (rows, width))
    scores[0], scores[1], scores[2] = np.arange(width), -1, 0
    hidden, places = integers(rng, rows, width), np.int32(rng.permutation(width))
    found = sparse.best_places(scores, csr_array(hidden), places, count)
    for own, seen, got in zip(scores, hidden, found, strict=True):
        free = (own != 0) & (own > -np.inf) & (seen == 0)
        best = [place for _, place in sorted(zip(-own[free], places[free], strict=True))]
        assert got.tolist() == (best + [-1] * count)[:count]


def check_solve_rows(width, rows=7, items=11, alpha=4.0):
    rng = np.random.default_rng(0)
    pairs, table = integers(rng, rows, items) / 3, np.float32(rng.normal(size=(items, width)))
    spectrum, ridges = (np.float32(rng.uniform(1, 5, size)) for size in (width, rows))
    found = np.float32(rng.normal(size=(rows, width)))
    sparse.call("solve_rows", csr_array(pairs), table, width, spectrum, ridges, alpha, 60, found)
    for weights, ridge, got in zip(np.float64(pairs), ridges, found, strict=True):
        gram = np.diag(spectrum + ridge) + (alpha - 1) * (table.T * weights) @ table
        np.testing.assert_allclose(got, np.linalg.solve(gram, alpha * weights @ table), atol=2e-4)


def check_lists(places, terms, users=12, k=3):
    """The loss, its finite differences, and NDCG."""
    x, listed, gains = oracle.lists(users, places, terms)
    arrays = [np.float32(each[1]).copy() for each in (listed, gains, *x)]
    half, weights = (x[:, 1], listed[1], gains[1]), np.linspace(0.5, -1, terms)
    addresses = np.array([each.ctypes.data for each in arrays], np.uintp)
    given = addresses, terms, users, places, np.float32(weights)
    found, measures = np.zeros(1 + terms + terms**2), np.zeros(2)
    sparse.call("softmax_derivatives", *given, found)
    sparse.call("judge_lists", *given, k, population.SOFTNESS, measures)
    steps = 1e-3 * np.eye(terms)

    def slope(at):
        return np.array([oracle.loss(at + h, *half) - oracle.loss(at - h, *half) for h in steps])

    curvature = np.ravel([slope(weights + h) - slope(weights - h) for h in steps]) / 4e-6
    expected = np.r_[oracle.loss(weights, *half), slope(weights) / 2e-3, curvature]
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-3)
    np.testing.assert_allclose(measures[0], oracle.ndcg(weights, *half, k), rtol=1e-5)


def check_all():
    with sparse.kernels(True):
        for width in (1, 7, 16, 37, 243):
            check_products(9, 11, width)
            check_strongest(9, 11, width, 5, 2)
            check_best_places(width, 3)
            check_solve_rows(width)
            check_lists(width, 3)
