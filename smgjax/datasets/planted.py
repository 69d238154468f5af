"""Synthetic data: preferences planted by distance, and large logs with a power law."""

import dataclasses

import numpy as np
from numpy.typing import NDArray

from smgjax.datasets import draws
from smgjax.datasets.assemble import assemble
from smgjax.datasets.config import DEFAULTS, DataConfig
from smgjax.datasets.dataset import Dataset
from smgjax.datasets.log import Log, as_text, from_numbers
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


def power_law_log(users: int, items: int, pairs: int, *, seed: int = 0) -> Log:
    """Exactly `pairs` distinct pairs, each with a time, in no order.

    The item of rank r is drawn in proportion to r^(-2/3), and the user to r^(-1/2). Nothing ties
    a user to an item, so this serves for measuring time and memory, not quality.
    """
    if not 0 < pairs <= users * items // 2:
        raise SmgjaxError(f"Pairs must be from 1 to half of {users:,} users × {items:,} items.")
    codes, drawn = np.empty(0, np.int64), 0
    while len(codes) < pairs:
        counters = np.arange(drawn, drawn + 2 * (pairs - len(codes)) if drawn else pairs)
        user = (users * draws.uniform(seed, _USERS, counters) ** 2).astype(np.int64)
        item = (items * draws.uniform(seed, _ITEMS, counters) ** 3).astype(np.int64)
        codes = np.sort(np.concatenate([codes, user * items + item]))
        codes, drawn = codes[np.diff(codes, prepend=-1) != 0], drawn + len(counters)
    codes = codes[np.argsort(draws.bits(seed, _NOISE, codes))[:pairs]]
    year = 365 * 86_400
    return dataclasses.replace(
        from_numbers(codes // items, codes % items),
        times=1_700_000_000 + (year * draws.uniform(seed, codes)).astype(np.int64),
        read_as=(f"generated: {pairs:,} pairs with a power law over users and items",),
    )


def power_law(
    users: int, items: int, pairs: int, *, seed: int = 0, config: DataConfig = DEFAULTS
) -> Dataset:
    """`power_law_log`, split. Users and items that were never drawn are left out."""
    log = power_law_log(users, items, pairs, seed=seed)
    return assemble("power-law", log, config, synthetic=True)
