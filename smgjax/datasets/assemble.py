"""From the rows of a log to a data set: filter, split, and say what the user should know."""

import dataclasses

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from smgjax.datasets.clock import ROW_NUMBERS
from smgjax.datasets.config import DataConfig
from smgjax.datasets.dataset import Dataset
from smgjax.datasets.filters import filtered
from smgjax.datasets.ids import id_notices
from smgjax.datasets.log import TEST, TRAIN, VALIDATION, Log
from smgjax.datasets.splits import split, without_replaced_parts
from smgjax.datasets.summary import REPEATED
from smgjax.errors import SmgjaxError


def assemble(name: str, log: Log, config: DataConfig, *, synthetic: bool = False) -> Dataset:
    """The data set that a log gives under these settings."""
    if not len(log):
        lost = "".join(f" Dropped: {n:,} ({reason})." for reason, n in log.dropped.items())
        raise SmgjaxError(f"{name} has no rows with a user and an item.{lost}")
    rows = len(log) + sum(log.dropped.values())
    log = without_replaced_parts(log, config)
    by_order = config.validation_split == "last" and log.times is None and not config.needs_times()
    read, log = log, filtered(_in_row_order(name, log) if by_order else log, config)
    assigned = split(log, config)
    train, validation, test = (
        _matrix(log, assigned.leading & (assigned.parts == part))
        for part in (TRAIN, VALIDATION, TEST)
    )
    dropped = dict(log.dropped)
    if merged := rows - sum(dropped.values()) - train.nnz - validation.nnz - test.nnz:
        dropped[REPEATED] = int(merged)
    dataset = Dataset(
        name,
        log.user_ids,
        log.item_ids,
        train,
        validation,
        test,
        repeats=config.repeats,
        synthetic=synthetic,
        read_as=log.read_as,
        rows=rows,
        dropped=dropped,
        split=assigned.how,
        cuts={part: log.clock.show(time) for part, time in assigned.cuts.items()},
        examples=log.examples,
        log=dataclasses.replace(log, parts=assigned.parts, times=None if by_order else log.times),
    )
    if config.min_rating is not None or config.k_core > 1 or read.unkept_users:
        dataset = _with_filtered(dataset, read)
    notices = *log.notices, *assigned.notices, *_notices(dataset)
    return dataclasses.replace(dataset, notices=notices)


def _in_row_order(name: str, log: Log) -> Log:
    """With the rows' numbers for times."""
    if not log.ordered:
        raise SmgjaxError(f"--validation_split=last needs times or rows in order: {name} has none.")
    return dataclasses.replace(log, times=np.arange(len(log)), clock=ROW_NUMBERS)


def _with_filtered(dataset: Dataset, read: Log) -> Dataset:
    """Serving tells a filtered-out user from an unknown one, and offers no one what they have.

    A row that `--keep` left out, such as a view, does not say that the user has the item.
    """
    user_kept = np.isin(read.user_ids, dataset.user_ids)
    item_kept = np.isin(read.item_ids, dataset.item_ids)
    pairs = _matrix(read, item_kept[read.items])[np.argsort(~user_kept, kind="stable")]
    pairs.resize((pairs.shape[0] + len(read.unkept_users), pairs.shape[1]))
    gone = *read.user_ids[~user_kept].tolist(), *read.unkept_users
    return dataclasses.replace(
        dataset,
        filtered_ids=gone,
        filtered_items=tuple(read.item_ids[~item_kept].tolist()),
        unfiltered=pairs[:, item_kept],
    )


def _matrix(log: Log, rows: NDArray[np.bool_]) -> csr_array:
    users, items = log.users[rows], log.items[rows]
    shape = (len(log.user_ids), len(log.item_ids))
    matrix = csr_array((np.ones(len(users), np.float32), (users, items)), shape=shape)
    matrix.sum_duplicates()
    matrix.data[:] = 1
    return matrix


def _notices(dataset: Dataset) -> list[str]:
    notices = []
    if dataset.synthetic:
        notices.append("This data is synthetic: a result on it says nothing about real users.")
    else:
        notices += id_notices("user", dataset.user_ids.tolist())
        notices += id_notices("item", dataset.item_ids.tolist())
    full = np.diff(dataset.all_pairs().indptr) == len(dataset.item_ids)
    if full.any():
        notices.append(
            f"Users who have every item: {full.sum():,}, such as "
            f"{str(dataset.user_ids[full.argmax()])!r}. Training leaves out a user for whom "
            "no negative item is left to draw."
        )
    for part in ("train", "validation", "test"):
        if not getattr(dataset, part).nnz:
            notices.append(f"The {part} part is empty: there are too few pairs for this split.")
    return notices
