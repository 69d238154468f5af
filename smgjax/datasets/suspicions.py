"""Signs, in the rows as a whole, that a table does not mean what it was read as."""

import numpy as np

from smgjax.datasets.columns import Columns
from smgjax.datasets.conditions import keep_flag, quoted
from smgjax.datasets.config import DataConfig
from smgjax.datasets.log import Log
from smgjax.errors import SmgjaxError

_FEWEST_ROWS = 20
_PLAUSIBLE_SHARE = {"user": 0.05, "item": 0.25}


def suspicions(log: Log, source: str, columns: Columns | None, config: DataConfig) -> list[str]:
    """Notices, or an error where the reading is almost surely wrong."""
    if len(log) < _FEWEST_ROWS or columns is None or config.layout == "qrels":
        return []
    return [
        *_collapse(log, source, columns, config),
        *_giant(log, "user", columns),
        *_giant(log, "item", columns),
    ]


def _collapse(log: Log, source: str, columns: Columns, config: DataConfig) -> list[str]:
    pairs = 1 + np.count_nonzero(np.diff(np.sort(log.pair_codes())))
    found = (
        f"The {len(log):,} rows of {source} hold only {pairs:,} distinct pairs, of "
        f"{len(log.user_ids):,} users in {columns.label('user')} and {len(log.item_ids):,} items "
        f"in {columns.label('item')}."
    )
    collapsed = 2 * pairs < len(log)
    if columns.may_be_matrix:
        advice = (
            f"With {columns.width} columns and no header, it may be a matrix of users × items. If "
            "so, give each pair a row, or pass a SciPy matrix in Python. If not, name "
            "--user_column and --item_column."
        )
        if collapsed:
            raise SmgjaxError(f"{found} {advice}")
        return [f"The first two columns of {source} are read as users and items. {advice}"]
    if collapsed and not config.repeats:
        return [f"{found} Check --user_column and --item_column, or see --repeats."]
    return []


def _giant(log: Log, role: str, columns: Columns) -> list[str]:
    """An id with a large share of the rows, and many times as many as the others have."""
    ids, codes = (log.user_ids, log.users) if role == "user" else (log.item_ids, log.items)
    counts = np.bincount(codes)
    most = counts.max()
    share, usual = most / len(log), (len(log) - most) / max(1, len(ids) - 1)
    if share < _PLAUSIBLE_SHARE[role] or most < usual * max(4, 1 / share):
        return []
    name = str(ids[counts.argmax()])
    flag = keep_flag(f"{quoted(columns.labels[role])}!={quoted(name)}")
    return [
        f"The {role} {name!r} has {share:.0%} of the rows. If it stands for a missing or a shared "
        f"id, leave it out with {flag}."
    ]
