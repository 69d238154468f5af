"""A 95% interval for a mean difference that varies over users and over seeds."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit


class Estimate(NamedTuple):
    """A mean, and half the width of its interval."""

    mean: float
    margin: float


def estimate(differences: NDArray[np.float64]) -> Estimate:
    """From seeds × users, as a crossed random-effects model with Satterthwaite's freedom.

    The spread of the users' means already holds the noise of each seed for each user. What whole
    seeds add to that is estimated from the seeds' means, and is never taken to be negative.
    """
    seeds, users = differences.shape
    mean = float(differences.mean())
    if users < 2:
        return Estimate(
            mean, 1.0
        )  # One user tells nothing of others, and a measure lies in [0, 1].
    by_user, by_seed = differences.mean(axis=0), differences.mean(axis=1)
    terms = [(by_user.var(ddof=1) / users, users - 1)]
    if seeds > 1:
        residuals = differences - by_user - by_seed[:, None] + mean
        freedom = (seeds - 1) * (users - 1)
        noise = (residuals**2).sum() / freedom / differences.size
        if (between := by_seed.var(ddof=1) / seeds) > noise:
            terms += [(between, seeds - 1), (-noise, freedom)]
    variance = sum(value for value, _ in terms)
    if variance < 1e-30:
        return Estimate(mean, 0.0)
    freedom = variance**2 / sum(value**2 / count for value, count in terms)
    return Estimate(mean, float(stdtrit(max(freedom, 1), 0.975)) * math.sqrt(variance))
