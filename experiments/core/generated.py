"""Large logs with a power law, for measuring time and memory."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from smgjax.datasets import draws
from smgjax.datasets.assemble import assemble
from smgjax.datasets.config import DEFAULTS, DataConfig
from smgjax.datasets.dataset import Dataset
from smgjax.datasets.log import Log, from_numbers
from smgjax.errors import SmgjaxError

_USERS, _ITEMS, _NOISE = 0, 1, 2
_TASTES, _LOYALTY = 100, 0.8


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


def write_log(path: Path, rows: int) -> dict[str, Any]:
    """Users and items follow power laws, and most of a user's items are of the user's own taste."""
    import duckdb

    log = power_law_log(rows // 25, rows // 100, rows)
    loyal = np.random.default_rng(0).random(rows) < _LOYALTY
    items = np.where(loyal, log.items // _TASTES * _TASTES + log.users % _TASTES, log.items)
    with duckdb.connect() as db:
        db.register("log", {"u": log.users, "i": items})
        named = db.sql("SELECT 'c' || u AS customer, printf('%07d', i) AS sku FROM log")
        named.write_csv(str(path))
    return {"rows": rows}
