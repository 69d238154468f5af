"""Rows as they were read: what every reader returns, before filtering and splitting."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from smgjax.datasets.clock import NUMBERS, Clock
from smgjax.errors import SmgjaxError

TRAIN, VALIDATION, TEST = 0, 1, 2
PART_NAMES = ("train", "validation", "test")


class NotALogError(SmgjaxError):
    """The file is empty, or is a table of something else. Among other files, it is left out."""


@dataclasses.dataclass(frozen=True, eq=False)
class Log:
    """One entry of each array for each row. A reader gives them in the source's order.

    Attributes:
        user_ids: The distinct ids in `id_order`, so that codes do not depend on the row order.
        users: Each row's index into `user_ids`.
        times: Numbers that order the rows, if the source has them. `clock` gives their unit.
        parts: TRAIN, VALIDATION or TEST, if the data came with a split.
        rated_by: The plain name of the column of `ratings`.
        ordered: Whether the order of the rows is the source's own, and so may mean something.
        unkept_users: The users whom `--keep` left with no row.
        examples: The first rows, as text by role.
        read_as: Sentences that say how the source was read.
        dropped: How many rows were left out so far, by reason.
    """

    user_ids: NDArray[np.str_]
    item_ids: NDArray[np.str_]
    users: NDArray[np.int32]
    items: NDArray[np.int32]
    times: NDArray[np.number] | None = None
    ratings: NDArray[np.float64] | None = None
    parts: NDArray[np.int8] | None = None
    clock: Clock = NUMBERS
    rated_by: str | None = None
    ordered: bool = False
    unkept_users: tuple[str, ...] = ()
    examples: tuple[dict[str, str], ...] = ()
    read_as: tuple[str, ...] = ()
    dropped: Mapping[str, int] = dataclasses.field(default_factory=dict)
    notices: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.users)

    def pair_codes(self) -> NDArray[np.int64]:
        """A number for each row, equal where both the user and the item are."""
        return self.users.astype(np.int64) * len(self.item_ids) + self.items

    def take(self, rows: NDArray[np.integer] | NDArray[np.bool_]) -> "Log":
        """Those rows, in that order."""
        names = ("users", "items", "times", "ratings", "parts")
        columns = {name: getattr(self, name) for name in names}
        return dataclasses.replace(
            self, **{name: column[rows] for name, column in columns.items() if column is not None}
        )

    def keep(self, wanted: NDArray[np.bool_], reason: str) -> "Log":
        """The wanted rows. The others are counted under `reason`, and unused ids are forgotten."""
        lost = len(self) - int(wanted.sum())
        if not lost:
            return self
        log = self.take(wanted)
        user_ids, users = _used(log.user_ids, log.users)
        item_ids, items = _used(log.item_ids, log.items)
        dropped = {**self.dropped, reason: self.dropped.get(reason, 0) + lost}
        return dataclasses.replace(
            log, user_ids=user_ids, item_ids=item_ids, users=users, items=items, dropped=dropped
        )

    def noting(self, *notices: str) -> "Log":
        """The same rows, with more notices."""
        return dataclasses.replace(self, notices=(*self.notices, *notices))


def some(names: Iterable[str], most: int = 5) -> str:
    """The first few names, and how many others there are."""
    names = list(names)
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def id_order(ids: NDArray[np.str_]) -> NDArray[np.intp]:
    """Shorter ids first, then by code point. Plain whole numbers fall in numeric order."""
    return np.lexsort((ids, np.strings.str_len(ids)))


def row_order(keys: NDArray[np.int64], *ties: NDArray[np.number]) -> NDArray[np.intp]:
    """Sorts by `keys`, then by each of `ties`. Only tied rows pay for the slow `lexsort`."""
    order = np.argsort(keys)
    same = np.diff(keys[order]) == 0
    tied = np.zeros(len(keys), bool)
    tied[1:] = same
    tied[:-1] |= same
    rows = order[tied]
    order[tied] = rows[np.lexsort([column[rows] for column in (*reversed(ties), keys)])]
    return order


def from_numbers(users: NDArray[np.integer], items: NDArray[np.integer]) -> Log:
    """A log whose ids are these non-negative numbers, written out."""
    user_ids, user_codes = np.unique(users, return_inverse=True)
    item_ids, item_codes = np.unique(items, return_inverse=True)
    return Log(
        as_text(user_ids), as_text(item_ids), user_codes.astype("i4"), item_codes.astype("i4")
    )


def as_text(numbers: NDArray[np.integer]) -> NDArray[np.str_]:
    """Non-negative numbers as ids, in an array no wider than they need."""
    return numbers.astype(f"U{len(str(numbers.max(initial=0)))}")


def join(logs: Sequence[Log], parts: Sequence[int]) -> Log:
    """Files of judgements as one log that remembers each row's part."""
    user_ids, users = _merged([(log.user_ids, log.users) for log in logs])
    item_ids, items = _merged([(log.item_ids, log.items) for log in logs])
    ratings = [log.ratings for log in logs if log.ratings is not None]
    reasons = dict.fromkeys(reason for log in logs for reason in log.dropped)
    return Log(
        user_ids,
        item_ids,
        users,
        items,
        ratings=np.concatenate(ratings) if len(ratings) == len(logs) else None,
        parts=np.repeat(np.array(parts, np.int8), [len(log) for log in logs]),
        examples=logs[0].examples,
        read_as=tuple(line for log in logs for line in log.read_as),
        dropped={reason: sum(log.dropped.get(reason, 0) for log in logs) for reason in reasons},
        notices=tuple(dict.fromkeys(notice for log in logs for notice in log.notices)),
    )


Coded = tuple[NDArray[np.str_], NDArray[np.int32]]


def _used(ids: NDArray[np.str_], codes: NDArray[np.int32]) -> Coded:
    used = np.bincount(codes, minlength=len(ids)) > 0
    return ids[used], (np.cumsum(used, dtype=np.int32) - 1)[codes]


def _merged(columns: Sequence[Coded]) -> Coded:
    ids = np.unique(np.concatenate([own for own, _ in columns]))
    order = id_order(ids)
    rank = np.argsort(order).astype(np.int32)
    recoded = [rank[np.searchsorted(ids, own)][codes] for own, codes in columns]
    return ids[order], np.concatenate(recoded)
