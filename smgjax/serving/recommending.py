"""Each user's top items in the original ids, a block of users at a time."""

import csv
import itertools
import numbers
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from smgjax.errors import SmgjaxError
from smgjax.serving.results import Recommendation
from smgjax.serving.served import Served

_ITEMS_AT_ONCE, _USERS_AT_ONCE = 2**18, 2**13


def requested(users: Any, known: Sequence[str]) -> Sequence[str]:
    """The ids that `--users` names. Text is a row of CSV, unless the whole of it is an id."""
    if users is None:
        return known
    if isinstance(users, str):
        try:
            users = [users] if users in known else next(csv.reader([users], strict=True))
        except csv.Error as error:
            raise SmgjaxError(f"--users is not a row of CSV: {error}.") from None
        if not users:
            raise SmgjaxError("--users names no one. Leave it out to recommend for every user.")
    listed = list(users) if isinstance(users, Iterable) else [users]
    for each in listed:
        if not isinstance(each, str | numbers.Integral) or isinstance(each, bool) or each == "":
            raise SmgjaxError(f"A user's id is text or a whole number, not {each!r}.")
    return [str(each) for each in listed]


def recommendations(
    served: Served, users: Sequence[str], k: int, notice: Callable[[str], None]
) -> Iterator[Recommendation]:
    saved = served.saved
    rows = {user: row for row, user in enumerate(saved.user_ids.tolist())}
    item_ids = saved.item_ids.tolist()

    def popular(user: str) -> Recommendation:
        hidden = served.hidden_from(rows[user]) if user in rows else np.empty(0, int)
        leading = saved.popular[: k + len(hidden)]
        items = tuple(item_ids[each] for each in leading[~np.isin(leading, hidden)][:k])
        status: Any = "filtered_out" if user in rows else "unknown"
        return Recommendation(user, status, "popular", items, None)

    step = min(_USERS_AT_ONCE, _ITEMS_AT_ONCE // k)
    for first in range(0, len(users), step):
        block = users[first : first + step]
        known = [user in rows and saved.trained[rows[user]] for user in block]
        top = served.top(np.array([rows[user] for user in itertools.compress(block, known)]), k)
        if not top.finite:
            notice("Items whose score is not a finite number were left out.")
        ranked = zip(top.items.tolist(), top.scores.tolist(), strict=True)
        for user, is_known in zip(block, known, strict=True):
            if not is_known:
                yield popular(user)
                continue
            places, scores = next(ranked)
            items = tuple(item_ids[each] for each in places if each >= 0)
            yield Recommendation(user, "known", "model", items, tuple(scores[: len(items)]))
