"""A 95% interval for a mean difference that varies over users, seeds and tunings."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit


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
        # One user tells nothing of others, and a measure lies in [0, 1].
        return Estimate(mean, 1.0)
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


def estimate_after_tuning(differences: NDArray[np.float64]) -> Estimate:
    """`estimate`, widened by the luck of the tuning.

    A tuner trains each setting once, so among the settings that it tries, the quality of its pick
    varies by up to about one training's noise. All seeds share the pick, so more of them do not
    average this out. Settings that it never tried are not covered.
    """
    mean, margin = estimate(differences)
    noise = differences.mean(axis=1).std(ddof=1) if len(differences) > 1 else 0.0
    return Estimate(mean, math.hypot(margin, ndtri(0.975) * noise))
