"""The listwise softmax by SciPy's optimiser, and NDCG by sorting."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from smgjax.blending.population import PRIOR


def lists(users, places, terms, seed=0):
    """Terms, `listed` and gains, each with an axis for the halves. Some lists are empty."""
    rng = np.random.default_rng(seed)
    listed = np.arange(places) < rng.integers(places // 2, places + 1, (2, users, 1))
    listed[:, 0] = False
    x = np.float32(rng.normal(size=(terms, 2, users, places)) * listed)
    liking = np.tensordot(np.resize([1.0, -0.5, 0.0], terms), x, 1) + rng.gumbel(size=listed.shape)
    return x, listed, np.float32((liking > 2.5) * listed * rng.uniform(0.2, 1, listed.shape))


def loss(weights, x, listed, gains):
    logits = log_softmax(np.where(listed, np.tensordot(weights, x, 1), -1e9), axis=-1)
    return -(gains * logits).sum()


def best_weights(x, listed, gains, prior=PRIOR):
    def penalised(weights):
        return loss(weights, x, listed, gains) + prior / 2 * weights @ weights

    return minimize(penalised, np.zeros(len(x))).x


def ndcg(weights, x, listed, gains, k):
    """The sum over one half's users, whose gains are already shares of their ideal."""
    total = 0.0
    for scores, own, wanted in zip(np.tensordot(weights, x, 1), listed, gains, strict=True):
        order = sorted(np.flatnonzero(own), key=lambda place, scores=scores: -scores[place])
        total += sum(wanted[place] / np.log2(rank + 2) for rank, place in enumerate(order[:k]))
    return total
