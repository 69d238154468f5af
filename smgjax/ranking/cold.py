"""Cold users: those of whom a model knows nothing, and who get what is popular now instead.

Scoring and serving both follow this one rule, so a figure is that of the lists that users get.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from smgjax.datasets.holdout import Holdout
from smgjax.models.encoder import Encoder
from smgjax.models.frozen import Frozen
from smgjax.models.towers import Dnn
from smgjax.ranking.full import Ranking, tie_order
from smgjax.ranking.measures import judged_users
from smgjax.signals.times import popular_now


def is_warm(holdout: Holdout, encoder: Encoder | None = None) -> NDArray[np.bool_]:
    """For each user, whether the model reads something of theirs.

    That is a training pair, a query's text, a given vector or a feature. With no encoder, the model
    is a reference model.
    """
    if holdout.by_query:
        return np.ones(holdout.train.shape[0], bool)
    if isinstance(encoder, Frozen) and holdout.vectors is not None:
        return np.asarray(holdout.vectors.users.any(axis=1))
    warm = np.diff(holdout.train.indptr) > 0
    if isinstance(encoder, Dnn) and holdout.features is not None:
        warm |= np.diff(holdout.features.rows.indptr) > 0
    return warm


def warm_among_judged(holdout: Holdout, encoder: Encoder | None = None) -> NDArray[np.bool_]:
    """`is_warm` for each of `judged_users`."""
    return is_warm(holdout, encoder)[judged_users(holdout.held_out)]


def by_popularity(train: csr_array) -> NDArray[np.int32]:
    """The items, from the most users to the fewest. Ties fall as in every ranking."""
    counts = np.bincount(train.indices, minlength=train.shape[1])
    order = tie_order(len(counts))
    return order[np.argsort(-counts[order], kind="stable")]


def for_strangers(holdout: Holdout) -> NDArray[np.int32]:
    """The items, from the most popular now to the least."""
    order = by_popularity(holdout.train)
    return order[np.argsort(-popular_now(holdout)[order], kind="stable")]


def as_served(
    holdout: Holdout, encoder: Encoder | None, k: int
) -> Callable[[Callable[[NDArray[np.int32]], Ranking]], Ranking]:
    """Turns a ranker of warm users into the ranking for all of `judged_users`.

    A cold user has seen nothing, so all get the same list. Its scores are 0.
    """
    users, warm = judged_users(holdout.held_out), warm_among_judged(holdout, encoder)
    if warm.all():
        return lambda rank: rank(users)
    popular = for_strangers(holdout)[:k]

    def served(rank: Callable[[NDArray[np.int32]], Ranking]) -> Ranking:
        items = np.tile(popular, (len(users), 1))
        scores, finite = np.zeros(items.shape, np.float32), True
        if warm.any():
            items[warm], scores[warm], finite = rank(users[warm])
        return Ranking(items, scores, finite)

    return served
