"""Each user's top items in the original ids, a block of users at a time."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from smgjax.blending.shortlists import LENGTH
from smgjax.serving.in_memory import InMemory
from smgjax.serving.results import Recommendation
from smgjax.serving.served import Served

_ITEMS_AT_ONCE, _USERS_AT_ONCE = 2**18, 2**13


def recommendations(
    served: Served,
    users: Sequence[str],
    k: int,
    allowed: NDArray[np.bool_] | None,
    notice: Callable[[str], None],
) -> Iterator[Recommendation]:
    """A filter is applied to longer lists. A user for whom it leaves too few is ranked alone."""
    saved = served.saved
    rows = {user: row for row, user in enumerate(saved.user_ids.tolist())}
    item_ids, single = saved.item_ids.tolist(), functools.cache(lambda: InMemory(served))
    strangers = saved.popular if allowed is None else saved.popular[allowed[saved.popular]]
    depth = k if allowed is None else max(2 * k, LENGTH)

    def popular(user: str) -> Recommendation:
        hidden = served.hidden_from(rows[user]) if user in rows else np.empty(0, int)
        leading = strangers[: k + len(hidden)]
        items = tuple(item_ids[each] for each in leading[~np.isin(leading, hidden)][:k])
        status: Any = "filtered_out" if user in rows else "unknown"
        return Recommendation(user, status, "popular", items, None)

    def known(user: str, items: Any, scores: Any) -> Recommendation:
        kept = items >= 0 if allowed is None else (items >= 0) & allowed[items]
        items, scores = items[kept][:k], scores[kept][:k]
        if allowed is not None and served.radius is None and (len(items) < k or saved.inputs.pool):
            items, scores = single().for_known(rows[user], k, None, allowed)
        ids = tuple(map(item_ids.__getitem__, items.tolist()))
        return Recommendation(user, "known", "model", ids, tuple(scores.tolist()))

    step = min(_USERS_AT_ONCE, _ITEMS_AT_ONCE // depth)
    for first in range(0, len(users), step):
        block = users[first : first + step]
        trained = [user in rows and saved.trained[rows[user]] for user in block]
        own = list(itertools.compress(block, trained))
        top = served.top(np.array([rows[user] for user in own]), depth)
        if not top.finite:
            notice("Items whose score is not a finite number were left out.")
        answers = map(known, own, top.items, top.scores)
        for user, is_known in zip(block, trained, strict=True):
            yield next(answers) if is_known else popular(user)
