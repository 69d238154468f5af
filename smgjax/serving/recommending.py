"""Each user's top items in the original ids, a block of users at a time."""

import csv
import itertools
import numbers
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from smgjax.errors import SmgjaxError
from smgjax.ranking.full import Ranking
from smgjax.serving.results import Recommendation, Status
from smgjax.serving.served import Served

_ITEMS_AT_ONCE, _USERS_AT_ONCE = 2**18, 2**13


def ids_in(given: Any, known: Container[str], flag: str) -> list[str]:
    """The ids that a flag names. Text is a row of CSV, unless the whole of it is an id."""
    if isinstance(given, str):
        try:
            given = [given] if given in known else next(csv.reader([given], strict=True))
        except csv.Error as error:
            raise SmgjaxError(f"--{flag} is not a row of CSV: {error}.") from None
        if not given:
            advice = " Leave it out to recommend for every user." * (flag == "users")
            raise SmgjaxError(f"--{flag} names no one.{advice}")
    listed = list(given) if isinstance(given, Iterable) else [given]
    for each in listed:
        if not isinstance(each, str | numbers.Integral) or isinstance(each, bool) or each == "":
            raise SmgjaxError(f"An id is text or a whole number, not {each!r}.")
    return [str(each) for each in listed]


def ranked(
    served: Served,
    users: Sequence[str],
    status: Status,
    top: Ranking,
    notice: Callable[[str], None],
) -> Iterator[Recommendation]:
    if not top.finite:
        notice("Items whose score is not a finite number were left out.")
    rows = zip(served.saved.item_ids[top.items].tolist(), top.scores.tolist(), strict=True)
    for user, count, (items, scores) in zip(users, (top.items >= 0).sum(axis=1), rows, strict=True):
        yield Recommendation(user, status, "model", tuple(items[:count]), tuple(scores[:count]))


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
        own = list(itertools.compress(block, known))
        top = served.top(np.array([rows[user] for user in own]), k)
        answers = ranked(served, own, "known", top, notice)
        for user, is_known in zip(block, known, strict=True):
            yield next(answers) if is_known else popular(user)
