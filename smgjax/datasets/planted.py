"""Synthetic data: preferences planted by distance."""

import numpy as np
from numpy.typing import NDArray

from smgjax.datasets import draws
from smgjax.datasets.assemble import assemble
from smgjax.datasets.config import DEFAULTS, DataConfig
from smgjax.datasets.dataset import Dataset
from smgjax.datasets.log import Log, as_text
from smgjax.errors import SmgjaxError

_USERS, _ITEMS, _NOISE = 0, 1, 2


def true_distances(
    users: int = 600, items: int = 400, *, dimensions: int = 4, seed: int = 0
) -> NDArray[np.float64]:
    """Users × items Euclidean distances between the hidden points of `planted`."""
    squares = np.zeros((users, items))
    for axis in range(dimensions):
        user_points = draws.bell(seed, _USERS, axis, np.arange(users))
        item_points = draws.bell(seed, _ITEMS, axis, np.arange(items))
        squares += np.square(user_points[:, None] - item_points)
    return np.sqrt(squares)


def planted(
    users: int = 600,
    items: int = 400,
    choices: int = 25,
    *,
    dimensions: int = 4,
    noise: float = 0.15,
    seed: int = 0,
    config: DataConfig = DEFAULTS,
) -> Dataset:
    """Each user chooses the items that are nearest after noise is added to the distances.

    The defaults are the `demo` data set, and must never change: results are recorded on it.
    """
    if min(users, choices) < 1 or choices > items:
        raise SmgjaxError(f"{users} users cannot each choose {choices} of {items} items.")
    felt = true_distances(users, items, dimensions=dimensions, seed=seed)
    felt += noise * draws.bell(seed, _NOISE, np.arange(users)[:, None], np.arange(items))
    chosen = np.argsort(felt, axis=1, kind="stable")[:, :choices]
    log = Log(
        as_text(np.arange(users)),
        as_text(np.arange(items)),
        np.repeat(np.arange(users, dtype=np.int32), choices),
        chosen.ravel().astype(np.int32),
        read_as=(
            f"generated: {users:,} users each choose {choices} of {items:,} items by noisy "
            f"distance in {dimensions} dimensions",
        ),
    )
    return assemble("planted", log, config, synthetic=True)
