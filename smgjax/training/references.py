"""Tuning and scoring the reference models, which stand beside a search's result."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray

from smgjax.datasets.holdout import Holdout
from smgjax.errors import SmgjaxError
from smgjax.models import closed_form
from smgjax.models.closed_form import FACTORS, SWEEPS, Scores
from smgjax.ranking import cold
from smgjax.ranking.full import Ranking, tie_order
from smgjax.ranking.measures import PerUser, judged_users, measure
from smgjax.settings import lookup
from smgjax.training import resources

_MOST_MOVES = 10
_USUAL_MOVES = 1


@dataclasses.dataclass(frozen=True)
class _Reference:
    """A model, the middle of its first grid, and a fit's needs given the users, items and pairs.

    The seconds are those of two cores of an ordinary server.
    """

    fit: Callable[..., Scores]
    middle: Mapping[str, float]
    bytes: Callable[[int, int, int], float]
    seconds: Callable[[int, int, int], float]


_REFERENCES = {
    "popularity": _Reference(closed_form.popularity, {}, lambda *_: 0, lambda *_: 0),
    "ease": _Reference(
        closed_form.ease,
        {"regularisation": 128.0},
        lambda users, items, pairs: 8 * min(users, items) ** 2 + 36 * pairs,
        lambda users, items, pairs: min(users, items) ** 3 / 2e10 + min(users, items) * pairs / 5e8,
    ),
    "wals": _Reference(
        closed_form.wals,
        {"regularisation": 64.0, "alpha": 16.0},
        lambda users, items, pairs: 32 * FACTORS * (users + items) + 48 * pairs,
        lambda users, items, pairs: SWEEPS * FACTORS * (pairs + 2 * (users + items)) / 1e8,
    ),
}
NAMES = tuple(_REFERENCES)
"""The models for a log."""

BM25 = "bm25"
EVERY_NAME = (*NAMES, BM25)


def suited(holdout: Holdout) -> tuple[str, ...]:
    """The models that can rank for this data."""
    by_pairs = ("popularity",) if holdout.by_query else NAMES
    return by_pairs if holdout.texts is None else (*by_pairs, BM25)


def obstacle(name: str, holdout: Holdout) -> str | None:
    """Why the model does not suit the data or fit in the memory, or None if it does."""
    if name not in suited(holdout):
        return "this data has no text" if name == BM25 else "a held-out query has no pairs"
    users, items = holdout.train.shape
    needed = _find(name).bytes(users, items, holdout.train.nnz)
    needed += 40 * closed_form.BLOCK_FLOATS
    usable = resources.usable_host_bytes()
    return f"it {resources.shortfall(needed, usable)}" if needed > usable else None


def cost(name: str, holdout: Holdout) -> float:
    """Rough seconds for `tune` and one `judge`."""
    reference, (users, items) = _find(name), holdout.train.shape
    scores = len(judged_users(holdout.held_out)) * items
    if holdout.by_query:
        return scores / 1e8
    first = 3 ** len(reference.middle)
    fits = first + _USUAL_MOVES * (first // 3) + 1
    return fits * (reference.seconds(users, items, holdout.train.nnz) + scores / 4e7)


def tune(name: str, development: Holdout, k: int) -> tuple[dict[str, float], dict[str, float]]:
    """The settings with the best NDCG on the held-out pairs, and their mean measures.

    The grid doubles and halves each setting, and grows while its best point is on its edge.
    """
    best = tuple(_find(name).middle.items())
    tried: dict[tuple[tuple[str, float], ...], dict[str, float]] = {}
    for _ in range(_MOST_MOVES):
        middle = best
        axes = [[(key, value * factor) for factor in (1, 0.5, 2)] for key, value in middle]
        for point in itertools.product(*axes):
            if point not in tried:
                per_user = judge(name, dict(point), development, k)
                tried[point] = {key: float(values.mean()) for key, values in per_user.items()}
        best = max(tried, key=lambda point: tried[point][f"ndcg@{k}"])
        if best == middle:
            break
    return dict(best), tried[best]


def judge(name: str, settings: Mapping[str, float], holdout: Holdout, k: int) -> PerUser:
    """Fits the training pairs, and measures the ranking for each of `judged_users`."""
    reference, users = _find(name), judged_users(holdout.held_out)
    if set(settings) != set(reference.middle) or not all(
        0 < value < math.inf for value in settings.values()
    ):
        wanted = " and ".join(f"a positive {key}" for key in reference.middle) or "no settings"
        raise SmgjaxError(f"The model {name} takes {wanted}, not {dict(settings)}.")
    if not len(users):
        raise SmgjaxError("No pair is held out, so nothing can be scored. The data is too small.")
    if holdout.by_query or name == BM25:
        found = retrieve(name, holdout, k).items
        return measure(found, holdout.held_out[users], k, mrr=holdout.by_query)
    scores, items = reference.fit(holdout.train, **settings), holdout.train.shape[1]
    order = tie_order(items)

    def rank(warm: NDArray[np.int32]) -> Ranking:
        tops = []
        for rows in closed_form.blocks(len(warm), items):
            block = scores(warm[rows])
            if not holdout.repeats:
                block[holdout.train[warm[rows]].nonzero()] = -np.inf
            places = _top(block.take(order, axis=1), min(k, items))
            tops.append(np.where(places < 0, -1, order[places]))
        top = np.concatenate(tops)
        return Ranking(top, np.zeros(top.shape, np.float32), True)

    return measure(cold.as_served(holdout, None, k)(rank).items, holdout.held_out[users], k)


def retrieve(name: str, holdout: Holdout, k: int) -> Ranking:
    """BM25's or popularity's top K of the whole collection, for each judged query."""
    queries = judged_users(holdout.held_out)
    order, excluded = tie_order(holdout.train.shape[1], holdout.copies), holdout.excluded[queries]
    wanted, places = k, np.argsort(order)
    k = min(k + np.diff(excluded.indptr).max(), len(order))

    def top(scores: NDArray[np.floating]) -> tuple[NDArray[np.integer], NDArray[np.floating]]:
        """Documents that score nothing fill what is left."""
        own = np.flatnonzero(scores)
        own = own[scores[own] >= np.partition(scores[own], -k)[-k]] if len(own) > k else own
        own = np.union1d(own, order[:k])
        own = own[np.lexsort((places[own], -scores[own]))[:k]]
        return own, scores[own]

    if name == BM25:
        assert holdout.texts is not None
        scored = holdout.texts.bm25.scores
        blocks = closed_form.blocks(len(queries), len(order))
        found = [top(row) for block in blocks for row in scored(queries[block])]
    else:
        found = [top(holdout.train.sum(axis=0))] * len(queries)
    items, scores = map(np.stack, zip(*found, strict=True))
    hidden = excluded[np.repeat(np.arange(len(queries)), k), items.ravel()].reshape(-1, k) != 0
    kept = np.arange(len(queries))[:, None], np.argsort(hidden, axis=1, stable=True)[:, :wanted]
    return Ranking(np.where(hidden, -1, items)[kept], np.where(hidden, -np.inf, scores)[kept], True)


def _find(name: str) -> _Reference:
    """BM25, like popularity, has no settings and needs no room."""
    return lookup("reference model", name, _REFERENCES | {BM25: _REFERENCES["popularity"]})


def _top(scores: NDArray[np.floating], k: int) -> NDArray[np.integer]:
    """Each row's best columns, the earlier of equals first, and -1 where only −inf is left."""
    least = np.partition(scores, -k, axis=1)[:, -k, None]
    rows, columns = np.nonzero(scores >= least)
    ranked = columns[np.lexsort((-scores[rows, columns], rows))]
    top = ranked[np.searchsorted(rows, np.arange(len(scores)))[:, None] + np.arange(k)]
    return np.where(np.take_along_axis(scores, top, axis=1) > -np.inf, top, -1)
