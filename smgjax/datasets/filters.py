"""Which rows of a log count: the rating threshold, repeated pairs and the k-core."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from smgjax.datasets.config import DataConfig
from smgjax.datasets.log import Log, row_order
from smgjax.errors import SmgjaxError


def filtered(log: Log, config: DataConfig) -> Log:
    """The rows that count, sorted by user and item whatever order they came in."""
    if config.min_rating is not None:
        log = _rated_at_least(log, config.min_rating)
    log = _without_repeats(log, config.repeats)
    return _core(log, config.k_core) if config.k_core > 1 else log


def _rated_at_least(log: Log, least: float) -> Log:
    if log.ratings is None:
        raise SmgjaxError("--min_rating needs ratings, and this data has none.")
    highest = log.ratings.max()
    if highest < least:
        raise SmgjaxError(f"--min_rating={least:g} leaves no rows: the highest is {highest:g}.")
    return log.keep(log.ratings >= least, "rated below --min_rating")


def _without_repeats(log: Log, repeats: bool) -> Log:
    """Keeps the first row of each pair: the one in the earliest part, or at the earliest time.

    With `repeats`, a pair's rows are separate events unless they share a time or a given part.
    """
    pairs = log.pair_codes()
    ties = [column for column in (log.parts, log.times) if column is not None]
    order = row_order(pairs, *ties)
    log, pairs = log.take(order), pairs[order]
    if repeats and not ties:
        return log
    first = np.ones(len(log), bool)
    first[1:] = pairs[1:] != pairs[:-1]
    if repeats:
        for column in ties:
            first[1:] |= np.diff(column[order]) != 0
    return log.keep(first, "repeated pair")


def _core(log: Log, least: int) -> Log:
    """The largest part of the log in which every user and item has `least` distinct pairs."""
    distinct = np.diff(log.pair_codes(), prepend=-1) != 0
    users, items = log.users[distinct], log.items[distinct]
    items = items + len(log.user_ids)
    ends, size = (np.r_[users, items], np.r_[items, users]), len(log.user_ids) + len(log.item_ids)
    stays = _peeled(csr_array((np.ones(2 * len(users), bool), ends), shape=(size, size)), least)
    if not stays.any():
        raise SmgjaxError(f"--k_core={least} leaves no pairs. Try a smaller one.")
    user_stays, item_stays = np.split(stays, [len(log.user_ids)])
    return log.keep(user_stays[log.users] & item_stays[log.items], "outside the --k_core")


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
