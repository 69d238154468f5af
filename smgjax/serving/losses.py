"""What an export loses: 1 less the NDCG of its lists, if the model's own are the truth.

The model's best item has the gain K, and its K-th the gain 1. Items that tie have the same gain.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from smgjax.blending.model import Blend
from smgjax.blending.shortlists import LENGTH
from smgjax.inputs import to_matrix
from smgjax.ranking.full import Ranking
from smgjax.serving.blends import as_blend
from smgjax.serving.in_memory import fold_in
from smgjax.serving.indexing import ROUNDING, Sample
from smgjax.serving.served import Served
from smgjax.signals.histories import Histories
from smgjax.signals.linear import unit

_BASKET = 5


class Truth(NamedTuple):
    """For one request: the items that have a gain, the best first, and their gains."""

    items: NDArray[np.integer]
    gains: NDArray[np.integer]


class Check(NamedTuple):
    """The requests that an export is checked on, and the model's answers."""

    sample: Sample
    of_users: Sequence[Truth]
    baskets: Sequence[list[int]]
    of_baskets: Sequence[Truth]


class Checked(NamedTuple):
    agreement: float
    loss: float
    basket_loss: float | None


def prepare_check(model: Served, sample: Sample, k: int) -> Check:
    baskets, depth = _draw_baskets(model, sample.users), max(k, LENGTH)
    of_baskets = _truths(rank_baskets(model, baskets, depth), k) if baskets else []
    return Check(sample, _truths(model.top(sample.users, depth), k), baskets, of_baskets)


def _draw_baskets(model: Served, users: NDArray[np.integer]) -> list[list[int]]:
    """A few items of each of those users, the latest last where that is known."""
    if model.saved.retrieval:
        return []
    if not model.of_signals:
        rng = np.random.default_rng(0)
        drawn = (rng.permutation(model.saved.seen[[each]].indices)[:_BASKET] for each in users)
        return [each.tolist() for each in drawn if len(each)]
    own = as_blend(model).histories[np.asarray(users, np.intp)]
    rows = map(slice, own.starts, own.starts[1:])
    baskets = (own.items[x][np.argsort(-own.later[x], kind="stable")][-_BASKET:] for x in rows)
    return [each.tolist() for each in baskets if len(each)]


def rank_baskets(
    model: Served, baskets: Sequence[Sequence[int]], k: int, stand_in: Blend | None = None
) -> Ranking:
    """By the code that ranks in a test, and not by that of an export."""
    items, inputs = len(model.saved.item_ids), model.saved.inputs
    hidden = _hidden(model, seen := _rows(baskets, items))
    if blend := stand_in or model.blend:
        return model.top_of_blend(blend, Histories.of_baskets(baskets, items), hidden, k)
    if model.signal:
        return model.top_for_histories(seen, k, hidden)
    if inputs.towers:
        vectors = np.concatenate([inputs.of_history(sorted({*x}), {}) for x in baskets])
        return model.top_for(vectors, k, hidden=hidden)
    return model.top_for(folded_in(model, baskets), k, hidden=hidden)


def folded_in(model: Served, baskets: Sequence[Sequence[int]]) -> NDArray[np.float32]:
    items = np.asarray(model.saved.model.items)
    return unit(np.array([items[sorted({*x})].sum(axis=0) for x in baskets])) @ fold_in(model)


def with_baskets_as_users(model: Served, baskets: Sequence[Sequence[int]]) -> Served:
    """A formula of vectors, whose users are those baskets, folded in."""
    saved, seen = model.saved, _rows(baskets, len(model.saved.item_ids))
    users: Any = folded_in(model, baskets)
    saved = dataclasses.replace(saved, model=saved.model._replace(users=users))
    return dataclasses.replace(model, saved=saved, hidden=_hidden(model, seen))


def _rows(baskets: Sequence[Sequence[int]], items: int) -> csr_array:
    return to_matrix((dict.fromkeys(each, 1) for each in baskets), items)


def _hidden(model: Served, seen: csr_array) -> csr_array:
    return csr_array(seen.shape, dtype=np.float32) if model.saved.repeats else seen


def loss(truths: Sequence[Truth], found: Sequence[Any], k: int, *, reranked: bool = False) -> float:
    """With `reranked`, each list is first put in the model's order."""
    discounts, shares = 1 / np.log2(np.arange(k) + 2), []
    for truth, items in zip(truths, found, strict=True):
        known = dict(zip(truth.items.tolist(), truth.gains.tolist(), strict=True))
        gains = [known.get(each, 0) for each in dict.fromkeys(np.asarray(items).tolist())]
        own, ideal = (sorted(gains, reverse=True) if reranked else gains)[:k], truth.gains[:k]
        if len(ideal):
            shares.append(discounts[: len(own)] @ own / (discounts[: len(ideal)] @ ideal))
    return max(0.0, round(1 - float(np.mean(shares)), 9)) if shares else 0.0


def _truths(ranking: Ranking, k: int) -> list[Truth]:
    truths = []
    for items, scores in zip(ranking.items, ranking.scores, strict=True):
        items, scores = items[items >= 0], scores[items >= 0]
        tied = ROUNDING * np.abs(scores).max(initial=0)
        gains = (scores[:, None] + tied >= scores[:k]).sum(axis=1)
        truths.append(Truth(items[gains > 0], gains[gains > 0]))
    return truths
