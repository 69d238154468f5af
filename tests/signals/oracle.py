"""Each signal from its definition, on dense arrays of doubles. A row is (user, item, time)."""

import itertools

import numpy as np


def power(degrees, exponent):
    return np.array([each**exponent if each else 0.0 for each in degrees])


def halved(amount, half):
    return 0.5 ** (amount / half) if half else 1.0


def pairs(rows, shape):
    matrix = np.zeros(shape)
    for user, item, _ in rows:
        matrix[user, item] = 1
    return matrix


def history(rows, shape, recent=0, half_life=0, counts=False):
    matrix = np.zeros(shape)
    for user, item, time in rows:
        times = [t for u, _, t in rows if u == user]
        weight = halved(sum(t > time for t in times), recent) * halved(max(times) - time, half_life)
        matrix[user, item] = (sum if counts else max)([matrix[user, item], weight])
    return matrix


def item_graph(r):
    roots = np.diag(power(r.sum(0), -0.5))
    return roots @ r.T @ np.diag(power(r.sum(1), -1)) @ r @ roots


def between_degrees(r, middle, beta):
    return np.diag(power(r.sum(0), -beta)) @ middle @ np.diag(power(r.sum(0), beta))


def graph(r, steps, beta):
    return between_degrees(r, np.linalg.matrix_power(item_graph(r), steps), beta)


def spectral(r, rank, beta):
    values, vectors = np.linalg.eigh(item_graph(r))
    top = vectors[:, values > 1e-9][:, -rank:]
    return between_degrees(r, top @ top.T, beta)


def _of_counts(r, counts, a, c):
    weights = np.diag(power(r.sum(0), -a)) @ counts @ np.diag(power(r.sum(0), -c))
    return weights - np.diag(weights.diagonal())


def neighbours(r, a, b, c):
    """Before each row is cut to its top entries."""
    return _of_counts(r, r.T @ np.diag(power(r.sum(1), -b)) @ r, a, c)


def in_time(rows, shape, a, c, window, gap, both_ways):
    """Rows of one moment are in the order of their items."""
    counts = np.zeros((shape[1],) * 2)
    for user in range(shape[0]):
        own = enumerate(sorted((time, item) for u, item, time in rows if u == user))
        for (i, (start, source)), (j, (end, target)) in itertools.permutations(own, 2):
            if abs(i - j) <= window and (both_ways or end >= start):
                counts[source, target] += halved(abs(end - start), gap)
    return _of_counts(pairs(rows, shape), counts, a, c)


def ease(r, l2, b, p):
    """A ridge regression of each item on the others. The users' weights keep the trace."""
    gram = r.T @ np.diag(power(r.sum(1), -b)) @ r
    gram *= r.sum() / gram.trace()
    ridged, weights = gram + np.diag(l2 + p * gram.diagonal()), np.zeros(gram.shape)
    for item in range(len(gram)):
        others = np.arange(len(gram)) != item
        weights[others, item] = np.linalg.solve(ridged[np.ix_(others, others)], gram[others, item])
    return weights


def least_squares(fixed, weights, l2, alpha, nu):
    """WALS's half step. A pair of weight w is wanted with confidence αw, and not with 1 − w."""
    confidence = alpha * weights + 1 - weights
    ridges = l2 * confidence.mean(axis=1) ** nu
    grams = (fixed.T * confidence[:, None]) @ fixed + ridges[:, None, None] * np.eye(fixed.shape[1])
    return np.linalg.solve(grams, (alpha * weights @ fixed)[..., None])[..., 0]


def wals(r, sweeps, **settings):
    """The scores, with as many factors as items. Users and items with no pair take no part."""
    where, scores = np.ix_(r.any(1), r.any(0)), np.zeros(r.shape)
    items = np.random.default_rng(1).standard_normal((r.any(0).sum(),) * 2)
    for _ in range(sweeps):
        users = least_squares(items, r[where], **settings)
        items = least_squares(users, r[where].T, **settings)
    scores[where] = users @ items.T
    return scores
