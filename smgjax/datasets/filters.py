"""Which rows of a log count: the rating threshold and the k-core."""

import dataclasses

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from smgjax.datasets.config import DataConfig
from smgjax.datasets.log import Log, row_order
from smgjax.errors import SmgjaxError

_OUTSIDE = "outside the --k_core"


def filtered(log: Log, config: DataConfig) -> Log:
    """The rows that count, sorted by pair, part and time whatever order they came in."""
    if config.min_rating is not None:
        log = _rated_at_least(log, config.min_rating)
    ties = [column for column in (log.parts, log.times) if column is not None]
    log = dataclasses.replace(log, ratings=None).take(row_order(log.pair_codes(), *ties))
    return _core(log, config.k_core, config.repeats) if config.k_core > 1 else log


def _rated_at_least(log: Log, least: float) -> Log:
    if log.ratings is None:
        raise SmgjaxError("--min_rating needs ratings, and this data has none.")
    highest = log.ratings.max()
    if highest < least:
        raise SmgjaxError(f"--min_rating={least:g} leaves no rows: the highest is {highest:g}.")
    return log.keep(log.ratings >= least, "rated below --min_rating")


def _core(log: Log, least: int, repeats: bool) -> Log:
    """The largest part of the log in which every user and item has `least` distinct pairs."""
    distinct = np.diff(log.pair_codes(), prepend=-1) != 0
    users, items = log.users[distinct], log.items[distinct]
    items = items + len(log.user_ids)
    ends, size = (np.r_[users, items], np.r_[items, users]), len(log.user_ids) + len(log.item_ids)
    stays = _peeled(csr_array((np.ones(2 * len(users), bool), ends), shape=(size, size)), least)
    if not stays.any():
        raise SmgjaxError(f"--k_core={least} leaves no pairs. Try a smaller one.")
    user_stays, item_stays = np.split(stays, [len(log.user_ids)])
    inside = user_stays[log.users] & item_stays[log.items]
    core = log.keep(inside, _OUTSIDE)
    if repeats or inside.all():
        return core
    lost = int((distinct & ~inside).sum())  # The other rows are repeated pairs.
    return dataclasses.replace(core, dropped={**core.dropped, _OUTSIDE: lost})


def _peeled(graph: csr_array, least: int) -> NDArray[np.bool_]:
    """The nodes of a graph's core. Each round visits only the edges of the nodes that leave."""
    degrees = np.diff(graph.indptr)
    stays = degrees >= least
    leaving = np.flatnonzero(~stays)
    while len(leaving):
        starts = graph.indptr[leaving]
        counts = graph.indptr[leaving + 1] - starts
        edges = np.repeat(starts - counts.cumsum() + counts, counts) + np.arange(counts.sum())
        neighbours = graph.indices[edges]
        np.subtract.at(degrees, neighbours, 1)
        leaving = np.unique(neighbours[stays[neighbours] & (degrees[neighbours] < least)])
        stays[leaving] = False
    return stays
