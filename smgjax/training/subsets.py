"""Smaller versions of a holdout, for work that must be cheap."""

import dataclasses

import numpy as np
from scipy.sparse import csr_array

from smgjax.datasets.features import Features
from smgjax.datasets.holdout import Holdout
from smgjax.ranking.measures import judged_users


def sample_users(holdout: Holdout, share: float) -> Holdout:
    """That share of the users, with their items. A smaller sample lies within a larger one.

    Data with texts or vectors is never sampled, since an epoch on it does not grow with its users.
    """
    if share >= 1 or holdout.has_content:
        return holdout
    users = holdout.train.shape[0]
    order = np.random.default_rng(0).permutation(users)
    judged = order[np.isin(order, judged_users(holdout.held_out))]
    kept = np.union1d(order[: round(share * users)], judged[:1])
    train, held_out = holdout.train[kept], holdout.held_out[kept]
    items = np.union1d(train.indices, held_out.indices)
    features = holdout.features and Features(holdout.features.schema, holdout.features.rows[kept])
    parts = _sorted(train[:, items]), _sorted(held_out[:, items])
    events = holdout.events and holdout.events.among(kept, items)
    return Holdout(*parts, events, repeats=holdout.repeats, features=features)


def limit_eval_users(holdout: Holdout, most: int | None) -> Holdout:
    """The same training pairs, with the held-out pairs of at most that many users."""
    users = judged_users(holdout.held_out)
    if most is None or len(users) <= most:
        return holdout
    kept = np.zeros((holdout.train.shape[0], 1), np.float32)
    kept[np.random.default_rng(0).choice(users, most, replace=False)] = 1
    held_out = csr_array(holdout.held_out.multiply(kept))
    held_out.eliminate_zeros()
    return dataclasses.replace(holdout, held_out=_sorted(held_out))


def _sorted(matrix: csr_array) -> csr_array:
    matrix.sort_indices()
    return matrix
