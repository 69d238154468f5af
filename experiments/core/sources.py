"""The data that a cell names, as smgjax takes it."""

import numpy as np
from scipy.sparse import csr_array

SMOKE_DATA = "planted"
NAMES = ("lastfm", "gowalla", "ml-1m", "ml-100k", "demo")

_USERS, _ITEMS, _CHOICES = 120, 150, 15


def source(name: str) -> str | csr_array:
    """The name itself or, for a smoke run, users who choose the items nearest them on a plane.

    Users crowd in the middle, so the items there are popular.
    """
    if name != SMOKE_DATA:
        return name
    rng = np.random.default_rng(0)
    users, items = rng.normal(size=(_USERS, 1, 2)), rng.uniform(-2, 2, (_ITEMS, 2))
    distances = np.linalg.norm(users - items, axis=-1)
    return csr_array(distances.argsort(axis=1).argsort(axis=1) < _CHOICES)
