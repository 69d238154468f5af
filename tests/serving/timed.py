"""A log with times and repeats, and with more items than a shortlist holds."""

import numpy as np

from smgjax import Signal
from tests.serving import shop

ITEMS = [*shop.ITEMS, *(f"j{each}" for each in range(260))]
USERS = [*shop.USERS, *(f"w{each}" for each in range(40))]
SETTINGS = {"k_core": 2, "progress": False}

EVERY_SIGNAL = (
    "z(wals(alpha=20, factors=8, recent=5)) + 0.4 * asinh(z(neighbours(recent=5)))"
    " - 0.3 * z(popularity) + 0.3 * z(trend) + 0.2 * z(own(half_life=20))"
    " + 0.1 * history * z(graph(steps=2)) + z(ease) + 0.5 * z(ease(top=20, half_life=50))"
    " + 0.2 * z(near(gap=5)) + tanh(z(follows(recent=2))) + z(spectral(cos(u, v), rank=8))"
    " + 0.2 * z(wals(-l1_distance(u, v), alpha=20, factors=8))"
)
SPARSE = "z(follows(top=2, recent=1)) + 0.1 * z(neighbours(top=2))"
"""It has no vectors, and its signals name too few items to fill a shortlist."""

CO_COUNTS = Signal(
    "together",
    lambda data: {"counts": data.train.T @ data.train},
    lambda arrays, histories: histories @ arrays["counts"],
)


def rows():
    """Each user wanders along a ring of items, and some of their rows share a day."""
    rng, found = np.random.default_rng(0), [(shop.RARE, ITEMS[12], "2024-01-01")]
    for user in USERS:
        count = rng.integers(8, 40)
        places = rng.integers(len(ITEMS)) + np.cumsum(rng.integers(-12, 15, count))
        days = np.datetime64("2024-01-01") + rng.integers(60) + np.cumsum(rng.integers(0, 4, count))
        found += [(user, ITEMS[x % len(ITEMS)], day) for x, day in zip(places, days, strict=True)]
    return found


def write(path):
    return shop.write(path, rows(), ("user", "item", "time"))
