"""Reads a SciPy matrix of users × items."""

import dataclasses
from typing import Any

import numpy as np

from smgjax.datasets import limits
from smgjax.datasets.config import DataConfig
from smgjax.datasets.log import Log, from_numbers
from smgjax.errors import SmgjaxError


def read_matrix(matrix: Any, config: DataConfig) -> Log:
    """Each stored value other than zero is a pair and its rating. Indices are the ids."""
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise SmgjaxError("The matrix must be users × items, and hold real numbers.")
    limits.check_size("The matrix", rows=matrix.nnz)
    entries = matrix.tocoo(copy=True)
    entries.sum_duplicates()  # To SciPy, values stored at one place are the terms of one entry.
    values = entries.data.astype(np.float64)
    finite = np.isfinite(values)
    if not finite.all() and not config.skip_bad_rows:
        first = finite.argmin()
        raise SmgjaxError(
            f"The matrix has {values[first]} at [{entries.row[first]}, {entries.col[first]}]. "
            "--skip_bad_rows skips and counts such entries."
        )
    log = dataclasses.replace(
        from_numbers(entries.row, entries.col),
        ratings=values,
        read_as=("a matrix: rows are users, columns are items, and their indices are the ids",),
    )
    log = log.keep(finite, "unreadable rating").keep(values[finite] != 0, "stored zero")
    if config.min_rating is None and not np.isin(values[finite], (0, 1)).all():
        log = log.noting(
            "Every entry other than zero counts as a positive, whatever its value. "
            "--min_rating sets a threshold."
        )
    users, items = matrix.shape[0] - len(log.user_ids), matrix.shape[1] - len(log.item_ids)
    if users or items:
        log = log.noting(f"Empty rows ({users:,}) and columns ({items:,}) are left out.")
    return log
