"""Assigns each row of a filtered log to training, validation or the test."""

import numpy as np
from numpy.typing import NDArray

from smgjax.datasets import draws
from smgjax.datasets.config import DataConfig
from smgjax.datasets.log import TEST, TRAIN, VALIDATION, Log, row_order
from smgjax.errors import SmgjaxError

Parts = NDArray[np.int8]

NO_VALIDATION_SHARE = (
    "--validation_share does not apply to --split=last, or to data that has a validation part."
)


def split(log: Log, config: DataConfig) -> tuple[Parts, str]:
    """Each row's part, and a phrase that says how it was chosen."""
    given = log.parts is not None and (log.parts == VALIDATION).any()
    if config.validation_share is not None and (given or config.split == "last"):
        raise SmgjaxError(NO_VALIDATION_SHARE)
    if config.split in ("last", "time"):
        if log.times is None:
            raise SmgjaxError(f"--split={config.split} needs times, and this data has none.")
        if config.split == "last":
            return _last(log, log.times, config.split_seed), "each user's last two pairs held out"
        return _by_time(log.times, config)
    if log.parts is None:
        share = config.share_for_test()
        parts = _at_random(log, np.full(len(log), TRAIN, np.int8), TEST, share, config.split_seed)
        how = f"at random within each user, {_percent(share)} for the test"
    elif given:
        return log.parts, "as given"
    else:
        parts, how = log.parts, "the test pairs as given"
    parts = _at_random(log, parts, VALIDATION, config.share_for_validation(), config.split_seed)
    share_of_rest = _percent(config.share_for_validation())
    return parts, f"{how}; {share_of_rest} of the rest for validation; seed {config.split_seed}"


def _at_random(log: Log, parts: Parts, part: int, share: float, seed: int) -> Parts:
    """Moves a share of each user's training rows to `part`, always leaving the user one."""
    rows = np.flatnonzero(parts == TRAIN)
    users = log.users[rows]
    counts = np.bincount(users)
    # Rounding the running total, not each user's share, keeps the overall share among short lists.
    quota = np.diff(np.floor(np.cumsum(counts) * share + 0.5), prepend=0).astype(np.int64)
    quota = np.minimum(quota, counts - 1)
    lots = draws.bits(seed, part, np.arange(len(rows))) >> np.uint64(32)
    lots |= users.astype(np.uint64) << np.uint64(32)
    shuffled = rows[np.argsort(lots, kind="stable")]
    moved = parts.copy()
    moved[shuffled[_places(users) < quota[users]]] = part
    return moved


def _last(log: Log, times: NDArray[np.number], seed: int) -> Parts:
    """Leave-last-out. Lots decide between equal times, and a user's first row always trains."""
    moments, ranks = np.unique(times, return_inverse=True)
    lots = draws.bits(seed, np.arange(len(log)))
    order = row_order(log.users.astype(np.int64) * len(moments) + ranks, lots)
    places = _places(log.users)
    from_end = np.bincount(log.users)[log.users] - places
    parts = np.full(len(log), TRAIN, np.int8)
    parts[order[(from_end == 1) & (places > 0)]] = TEST
    parts[order[(from_end == 2) & (places > 0)]] = VALIDATION
    return parts


def _by_time(times: NDArray[np.number], config: DataConfig) -> tuple[Parts, str]:
    """Two cuts in time, each as near its share as it can be without parting equal times."""
    moments, counts = np.unique(times, return_counts=True)
    if len(moments) < 3:
        raise SmgjaxError(f"--split=time needs three different times, and found {len(moments)}.")
    test, validation = config.share_for_test(), config.share_for_validation()
    reached = np.cumsum(counts) / len(times)
    second = 1 + np.abs(reached[1:-1] - (1 - test)).argmin()
    first = np.abs(reached[:second] - (1 - test - validation)).argmin()
    parts = (times > moments[first]).astype(np.int8) + (times > moments[second])
    return parts, (
        f"by time, about the last {_percent(test)} for the test and the "
        f"{_percent(validation)} before them for validation"
    )


def _places(users: NDArray[np.int32]) -> NDArray[np.int64]:
    """For sorted users, each row's place among its user's rows."""
    counts = np.bincount(users)
    return np.arange(len(users)) - (np.cumsum(counts) - counts)[users]


def _percent(share: float) -> str:
    return f"{100 * share:g}%"
