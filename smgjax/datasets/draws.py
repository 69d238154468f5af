"""Random numbers as a pure function of counters.

NumPy does not promise that a `Generator` draws the same numbers in its next release. Splits and
the demo data must never change, so they use integer hashing and exactly rounded arithmetic only.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def bits(seed: int, *counters: ArrayLike) -> NDArray[np.uint64]:
    """64 random bits for each element of the broadcast counters: SplitMix64, chained."""
    state = np.zeros(1, np.uint64)
    for counter in (seed, *counters):
        state = state + np.asarray(counter).astype(np.uint64)
        state += np.uint64(0x9E3779B97F4A7C15)
        state ^= state >> np.uint64(30)
        state *= np.uint64(0xBF58476D1CE4E5B9)
        state ^= state >> np.uint64(27)
        state *= np.uint64(0x94D049BB133111EB)
        state ^= state >> np.uint64(31)
    return state


def uniform(seed: int, *counters: ArrayLike) -> NDArray[np.float64]:
    """Uniform on [0, 1)."""
    return (bits(seed, *counters) >> np.uint64(11)) * 2.0**-53


def bell(seed: int, *counters: ArrayLike) -> NDArray[np.float64]:
    """Close to a standard normal: the centred sum of twelve uniform draws."""
    total = uniform(seed, 0, *counters)
    for term in range(1, 12):
        total += uniform(seed, term, *counters)
    return total - 6.0
