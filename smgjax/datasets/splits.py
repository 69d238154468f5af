"""Assigns each row of a filtered log to training, validation or the test.

The split is made on the leading rows: the first of each pair or, with `repeats`, of each occasion
on which a user took an item. Every other row then joins the first part that may know of it.
"""

import dataclasses
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from smgjax.datasets import draws
from smgjax.datasets.clock import ROW_NUMBERS
from smgjax.datasets.conditions import to_date, to_number
from smgjax.datasets.config import DataConfig
from smgjax.datasets.log import PART_NAMES, TEST, TRAIN, VALIDATION, Log, row_order
from smgjax.errors import SmgjaxError

Parts = NDArray[np.int8]

NO_VALIDATION_SHARE = (
    "--validation_share does not apply to --split=last, or to data that has a validation part."
)


class Assignment(NamedTuple):
    """The part of each row of a log.

    Attributes:
        leading: The rows that the parts' pairs come from.
        how: A phrase that says how the parts were chosen.
        cuts: By name, the time at which a part begins, if nothing before it is later.
    """

    parts: Parts
    leading: NDArray[np.bool_]
    how: str
    cuts: dict[str, float]
    notices: tuple[str, ...]


def without_replaced_parts(log: Log, config: DataConfig) -> Log:
    """Forgets what the flags replace of a split that came with the data."""
    if (parts := log.parts) is None:
        return log
    if config.split != "auto" or config.test_from is not None:
        flag = "--test_from" if config.split == "auto" else f"--split={config.split}"
        log = dataclasses.replace(log, parts=None)
        return log.noting(f"{flag} replaces the split that came with the data.")
    given = parts == VALIDATION
    if given.any() and (config.validation_split != "auto" or config.validation_from is not None):
        log = dataclasses.replace(log, parts=np.where(given, np.int8(TRAIN), parts))
        return log.noting("The validation part that came with the data is cut anew.")
    return log


def split(log: Log, config: DataConfig) -> Assignment:
    """`log` is sorted by pair, then by any given part, then by time."""
    if log.times is None and (flag := config.needs_times()):
        raise SmgjaxError(f"{flag} needs times, and this data has none.")
    test, validation = _methods(log, config)
    in_order = {test, validation} & {"last", "time"}
    leading = firsts(log, config.repeats, by_time=bool(in_order))
    if config.repeats and test == "random":
        leading[:] = True
    rows = log.take(leading)
    parts = np.full(len(rows), TRAIN, np.int8) if rows.parts is None else rows.parts
    parts, tested = _cut_test(rows, parts, test, config)
    parts, validated = _cut_validation(rows, parts, test, validation, config)
    cuts = _cuts(rows, parts, config)
    known = parts[np.cumsum(leading) - 1]
    if log.parts is not None:
        known = np.maximum(known, log.parts)
    for part, method in ((VALIDATION, validation), (TEST, test)):
        if method in ("last", "time") and not config.repeats:
            start = cuts.get(PART_NAMES[part]) if method == "time" else None
            later = _from(log, rows.take(parts == part), start) & ~leading
            known[later] = np.maximum(known[later], part)
    how = "; ".join(dict.fromkeys([tested, validated]))
    if "random" in (test, validation):
        how += f"; seed {config.split_seed}"
    notices = _notices(log, rows, validation, config)
    if config.repeats and test == "random" and log.times is not None and log.clock != ROW_NUMBERS:
        notices += _copies(log)
    return Assignment(known, leading, how, cuts, notices)


def firsts(log: Log, repeats: bool, *, by_time: bool) -> NDArray[np.bool_]:
    """The first row of each pair. With `repeats`, of each pair in a part, and at a time."""
    first = np.diff(log.pair_codes(), prepend=-1) != 0
    for column in (log.parts, log.times if by_time else None) if repeats else ():
        if column is not None:
            first[1:] |= column[1:] != column[:-1]
    return first


def _methods(log: Log, config: DataConfig) -> tuple[str, str]:
    """How the test is cut, and how validation is: given, random, last or time."""
    test = config.test_method() if log.parts is None else "given"
    if config.test_share is not None and test in ("given", "last"):
        raise SmgjaxError("--test_share applies to --split=random and --split=time only.")
    validation = "time" if config.validation_from is not None else config.validation_split
    if log.parts is not None and (log.parts == VALIDATION).any():
        validation = "given"
    elif validation == "auto" and test == "given":
        validation = "time" if _test_is_later(log, config.repeats) else "random"
    elif validation == "auto":
        validation = test
    if config.validation_share is not None and validation == test in ("given", "last"):
        raise SmgjaxError(NO_VALIDATION_SHARE)
    return test, validation


def _test_is_later(log: Log, repeats: bool) -> bool:
    if log.times is None or log.parts is None:
        return False
    train = log.times[log.parts == TRAIN]
    test = log.times[(log.parts == TEST) & firsts(log, repeats, by_time=False)]
    leading = log.times[(log.parts == TRAIN) & firsts(log, repeats, by_time=True)]
    return bool(len(train) and len(test) and np.ptp(leading) and test.min() >= train.max())


def _cut_test(log: Log, parts: Parts, method: str, config: DataConfig) -> tuple[Parts, str]:
    share = config.share_for_test()
    if method == "given":
        return parts, "the test pairs as given" if VALIDATION not in parts else "as given"
    if method == "random":
        how = f"at random within each user, {_percent(share)} for the test"
        return _at_random(log, parts, TEST, share, config.split_seed), how
    if method == "last":
        how = "each user's last pair for the test"
        return _last(log, parts, TEST, None, config.split_seed), how
    if config.test_from is not None:
        return _from_date(log, parts, TEST, config), f"by time, the test from {config.test_from}"
    moments, counts = np.unique(_times(log), return_counts=True)
    if len(moments) < 3:
        raise SmgjaxError(f"--split=time needs three different times, and found {len(moments)}.")
    last = 1 + np.abs(np.cumsum(counts)[1:-1] / len(log) - (1 - share)).argmin()
    how = f"by time, about the last {_percent(share)} for the test"
    return _moved(parts, _times(log) > moments[last], TEST), how


def _cut_validation(
    log: Log, parts: Parts, test: str, method: str, config: DataConfig
) -> tuple[Parts, str]:
    share, seed = config.share_for_validation(), config.split_seed
    if method == "given":
        return parts, "as given"
    if method == "random":
        how = f"{_percent(share)} of the rest for validation" + ", at random" * (test != "random")
        return _at_random(log, parts, VALIDATION, share, seed), how
    if method == "last" == test:
        return _last(log, parts, VALIDATION, None, seed), "the one before it for validation"
    if method == "last":
        how = f"the last {_percent(share)} of each user's other rows for validation"
        how += ", in the source's order" if log.clock == ROW_NUMBERS else ", by time"
        return _last(log, parts, VALIDATION, share, seed), how
    if config.validation_from is not None:
        how = f"validation from {config.validation_from}"
        return _from_date(log, parts, VALIDATION, config), how
    moments, counts = np.unique(_times(log)[parts == TRAIN], return_counts=True)
    if len(moments) < 2:
        raise SmgjaxError("Validation by time needs two different times before the test.")
    # Where the test's start is fixed, nothing after it may move the cut before it.
    of_all = test == "time" and config.test_from is None
    target = 1 - config.share_for_test() - share if of_all else 1 - share
    last = np.abs(np.cumsum(counts)[:-1] / (len(log) if of_all else counts.sum()) - target).argmin()
    percent = _percent(share)
    how = f"the {percent} before them" if of_all else f"the last {percent} of the rest"
    how += " for validation" + ", by time" * (test != "time")
    return _moved(parts, _times(log) > moments[last], VALIDATION), how


def _at_random(log: Log, parts: Parts, part: int, share: float, seed: int) -> Parts:
    """Moves a share of each user's training rows to `part`."""
    rows = np.flatnonzero(parts == TRAIN)
    users = log.users[rows]
    lots = draws.bits(seed, part, np.arange(len(rows))) >> np.uint64(32)
    lots |= users.astype(np.uint64) << np.uint64(32)
    shuffled = rows[np.argsort(lots, kind="stable")]
    moved = parts.copy()
    moved[shuffled[_places(users) < _quota(users, share)[users]]] = part
    return moved


def _last(log: Log, parts: Parts, part: int, share: float | None, seed: int) -> Parts:
    """Moves each user's last training row, or last share of them. Lots decide equal times."""
    rows = np.flatnonzero(parts == TRAIN)
    users = log.users[rows]
    moments, ranks = np.unique(_times(log)[rows], return_inverse=True)
    ordered = rows[row_order(users.astype(np.int64) * len(moments) + ranks, draws.bits(seed, rows))]
    staying = np.bincount(users) - _quota(users, share)
    moved = parts.copy()
    moved[ordered[_places(users) >= staying[users]]] = part
    return moved


def _quota(users: NDArray[np.int32], share: float | None) -> NDArray[np.int64]:
    """How many of each user's rows go: a share, or else one. The user is always left one."""
    counts = np.bincount(users)
    if share is None:
        return np.minimum(1, counts - 1)
    # Rounding the running total, not each user's share, keeps the overall share among short lists.
    quota = np.diff(np.floor(np.cumsum(counts) * share + 0.5), prepend=0).astype(np.int64)
    return np.minimum(quota, counts - 1)


def _from_date(log: Log, parts: Parts, part: int, config: DataConfig) -> Parts:
    name, times = PART_NAMES[part], _times(log)[parts == TRAIN]
    start = _named_cut(log, name, config)
    assert start is not None
    if not len(times):
        raise SmgjaxError("The training part is empty.")
    if not times.min() < start <= times.max():
        rows = "The pairs" if part == TEST else "The pairs before the test"
        raise SmgjaxError(
            f"--{name}_from={getattr(config, f'{name}_from')} leaves nothing for "
            f"{'training' if start <= times.min() else f'the {name} part'}. {rows} are from "
            f"{log.clock.show(times.min())} to {log.clock.show(times.max())}."
        )
    return _moved(parts, _times(log) >= start, part)


def _named_cut(log: Log, name: str, config: DataConfig) -> float | None:
    """A number is in the unit of the log's own numbers, unless it can only be a date: 20240301."""
    if (text := getattr(config, f"{name}_from")) is None:
        return None
    number, date = to_number(text), to_date(text)
    if date is None or (number is not None and not log.clock.per_second):
        return number
    if number is not None and _times(log).min() <= number <= _times(log).max():
        return number
    return log.clock.at(date, f"--{name}_from={text}")


def _cuts(log: Log, parts: Parts, config: DataConfig) -> dict[str, float]:
    cuts: dict[str, float] = {}
    for part in (VALIDATION, TEST) if log.times is not None and log.clock != ROW_NUMBERS else ():
        name, own, before = PART_NAMES[part], _times(log)[parts == part], _times(log)[parts < part]
        if (named := _named_cut(log, name, config)) is not None:
            cuts[name] = named
        elif len(own) and len(before) and before.min() < own.min() >= before.max():
            cuts[name] = float(own.min())
    return cuts


def _from(log: Log, held_out: Log, start: float | None) -> NDArray[np.bool_]:
    """The rows from `start` on or, with none, from their user's first held-out row on."""
    return _times(log) >= (_first_times(held_out)[log.users] if start is None else start)


def _first_times(log: Log) -> NDArray[np.float64]:
    """Each user's, or infinity."""
    times = np.full(len(log.user_ids), np.inf)
    np.minimum.at(times, log.users, _times(log))
    return times


def _notices(log: Log, rows: Log, validation: str, config: DataConfig) -> tuple[str, ...]:
    """What a split that came with the data calls for. `rows` are the leading ones."""
    if log.parts is None or rows.parts is None:
        return ()
    notices = []
    in_parts = firsts(log, repeats=True, by_time=False).sum()
    if not config.repeats and (again := int(in_parts) - len(rows)):
        notices.append(
            f"Held-out pairs that an earlier part has too are left out: {again:,}. If users take "
            "an item again, pass --repeats."
        )
    if rows.times is not None and (validation, config.validation_split) == ("random", "auto"):
        train, test = (rows.take(rows.parts == part) for part in (TRAIN, TEST))
        latest = (_times(train) <= _first_times(test)[train.users]).all()
        if latest and len(test) and np.ptp(rows.times):
            notices.append(
                "Each user's test pairs are their latest. --validation_split=last cuts validation "
                "the same way."
            )
    return tuple(notices)


def _copies(log: Log) -> tuple[str, ...]:
    if not (copies := len(log) - int(firsts(log, repeats=True, by_time=True).sum())):
        return ()
    return (
        f"Rows with the user, item and time of another: {copies:,}. At random, one may be held out "
        "while its copy is trained on. --split=time keeps them together.",
    )


def _moved(parts: Parts, rows: NDArray[np.bool_], part: int) -> Parts:
    return np.where(rows & (parts == TRAIN), np.int8(part), parts)


def _times(log: Log) -> NDArray[np.number]:
    assert log.times is not None
    return log.times


def _places(users: NDArray[np.int32]) -> NDArray[np.int64]:
    """For sorted users, each row's place among its user's rows."""
    counts = np.bincount(users)
    return np.arange(len(users)) - (np.cumsum(counts) - counts)[users]


def _percent(share: float) -> str:
    return f"{100 * share:g}%"
