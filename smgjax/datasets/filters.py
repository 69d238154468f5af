"""Which rows of a log count: the rating threshold, repeated pairs and the k-core."""

import numpy as np

from smgjax.datasets.config import DataConfig
from smgjax.datasets.log import Log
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
    ties = [column for column in (log.times, log.parts) if column is not None]
    order = np.lexsort((*ties, pairs))
    log, pairs = log.take(order), pairs[order]
    if repeats and not ties:
        return log
    first = np.ones(len(log), bool)
    first[1:] = pairs[1:] != pairs[:-1]
    for column in (log.times, log.parts):
        if repeats and column is not None:
            first[1:] |= column[1:] != column[:-1]
    return log.keep(first, "repeated pair")


def _core(log: Log, least: int) -> Log:
    """The largest part of the log in which every user and item has `least` distinct pairs."""
    distinct = np.diff(log.pair_codes(), prepend=-1) != 0
    users, items = log.users[distinct], log.items[distinct]
    while True:
        user_stays = np.bincount(users, minlength=len(log.user_ids)) >= least
        item_stays = np.bincount(items, minlength=len(log.item_ids)) >= least
        stays = user_stays[users] & item_stays[items]
        if stays.all():
            break
        users, items = users[stays], items[stays]
    if not len(users):
        raise SmgjaxError(f"--k_core={least} leaves no pairs. Try a smaller one.")
    return log.keep(user_stays[log.users] & item_stays[log.items], "outside the --k_core")
