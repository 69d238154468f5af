"""A blend's ranking of one history, as the exported module of a blend has it."""

from typing import Any, NamedTuple

import numpy as np


class History(NamedTuple):
    """A user's rows. An item may come again.

    `ages` says how much older each row is than the latest, and `later` how many rows are later.
    `user` is a known user's row, or -1.
    """

    items: np.ndarray
    ages: np.ndarray
    later: np.ndarray
    user: int = -1


class Signal(NamedTuple):
    """A signal of the blend. The names of its arrays begin with `prefix`."""

    prefix: str
    recent: float = 0.0
    half_life: float = 0.0
    counts: bool = False
    of_vectors: Any = None


class Blend:
    """The signals name a shortlist, and the formula orders it. A `shortlist` of 0 is every item."""

    def __init__(self, arrays: Any, signals: list[Signal], formula: Any, shortlist: int) -> None:
        self.signals, self.formula, self.shortlist = signals, formula, shortlist
        self._arrays = _under(arrays, "blend.")
        self._fitted = [_under(self._arrays, signal.prefix) for signal in signals]
        self._popular = self._arrays["popular"]
        self._places = np.argsort(self._popular)

    def history_of(self, user: int) -> History:
        rows = slice(*self._arrays["history.starts"][user : user + 2])
        items, ages, later = (self._arrays[f"history.{x}"][rows] for x in History._fields[:3])
        return History(items, ages, later, user)

    def basket(self, items: Any) -> History:
        """A stranger's items, the latest last."""
        return History(np.array(items, int), np.zeros(len(items)), np.arange(len(items))[::-1])

    def top(self, history: History, hidden: np.ndarray, k: int) -> np.ndarray:
        """The best items that are not `hidden`."""
        free = np.ones(len(self._popular), bool)
        free[hidden] = False
        with np.errstate(all="ignore"):
            scored = [self._scored(place, history) for place in range(len(self.signals))]
            items, count = self._candidates([scores for scores, _ in scored], free, k)
            if not count:
                return items[:k]
            columns = [_finite(at(items[:count]))[:, None] for _, at in scored]
            length = np.full((count, 1), len(np.unique(history.items)), np.float32)
            scores = np.broadcast_to(self.formula(columns, length), (count, 1))[:, 0]
        keys = np.full(len(items), np.inf)
        keys[:count] = np.where(np.isfinite(scores), -scores, np.inf)
        return items[np.argsort(keys, kind="stable")[:k]]

    def _candidates(self, scored: list[np.ndarray], free: np.ndarray, k: int) -> tuple[Any, int]:
        """Signals take turns to name their best, and popular items follow. Also how many count."""
        if not self.shortlist:
            return np.flatnonzero(free), int(free.sum())
        count, size = max(k, self.shortlist), len(free)
        lists = [self._named(scores, free, count) for scores in scored]
        turns = np.sort(np.concatenate([np.arange(len(each)) * size + each for each in lists]))
        places = np.r_[turns % size, np.flatnonzero(free[self._popular])[:count]]
        first = np.sort(np.unique(places, return_index=True)[1])[:count]
        listed = (first < len(turns)) | (places[first] < self._arrays["known"])
        return self._popular[places[first]], min(int(listed.sum()), self.shortlist)

    def _named(self, scores: np.ndarray, free: np.ndarray, count: int) -> np.ndarray:
        """A signal's best items, as places in the order of popularity, which settles ties."""
        items = np.flatnonzero(free & (scores != 0) & (scores > -np.inf))
        if len(items) > count:
            items = items[scores[items] >= np.partition(scores[items], -count)[-count]]
        places = self._places[items]
        return places[np.lexsort((places, -scores[items]))[:count]]

    def _scored(self, place: int, history: History) -> tuple[np.ndarray, Any]:
        """What a signal names items by, and a function that gives its value at some of them."""
        signal, arrays = self.signals[place], self._fitted[place]
        row = np.zeros(len(self._popular))
        weights = _decay(history.later, signal.recent) * _decay(history.ages, signal.half_life)
        (np.add if signal.counts else np.maximum).at(row, history.items, weights)
        if "items" not in arrays:
            scores = _scores(arrays, row).astype(np.float32)
            return scores, scores.take
        kept = "users" in arrays and history.user >= 0 and not (signal.recent or signal.half_life)
        u = arrays["users"][history.user] if kept else _vector(arrays, row).astype(np.float32)
        scores = arrays["items"] @ u
        if signal.of_vectors is None or not u.any():
            return scores, scores.take
        return scores, lambda items: signal.of_vectors(u, arrays["items"][items])


def standardised(x: Any, count: int) -> np.ndarray:
    """`z`, over a shortlist of that many items. What is constant becomes 0."""
    x = np.broadcast_to(np.asarray(x, float), (count, 1))
    spread = x.std()
    return 0 * x if spread <= 1e-6 * np.abs(x).max() else (x - x.mean()) / spread


def _scores(arrays: Any, row: np.ndarray) -> np.ndarray:
    if "counts" in arrays:  # popularity and trend
        return arrays["counts"]
    if "steps" in arrays:  # graph
        row = row * arrays["before"]
        for _ in range(int(arrays["steps"])):
            row = _times(_times(row, arrays, "to_items"), arrays, "to_users")
        return row * arrays["after"]
    if "inverse" in arrays:  # ease, where users are far fewer than items
        overlaps = _times(row * arrays["before"], arrays, "to_items")
        users = arrays["inverse"] @ overlaps.astype(np.float32)
        items = np.repeat(np.arange(len(row)), np.diff(arrays["to_items.indptr"]))
        terms = arrays["to_items.data"] * users[arrays["to_items.indices"]]
        return np.bincount(items, terms, len(row)) * arrays["after"] - row * arrays["own"]
    return _times(row, arrays, "factor_0") if arrays else row  # own has no arrays.


def _vector(arrays: Any, row: np.ndarray) -> np.ndarray:
    if "spectrum" not in arrays:
        return _times(row, arrays, "factor_0")
    count, l2, alpha, nu = arrays["terms"]  # wals solves the user's normal equations.
    v, weights = arrays["items"][row > 0], row[row > 0]
    ridge = l2 * (1 + (alpha - 1) * weights[v[:, -1] != 0].sum() / count) ** nu
    gram = np.diag(arrays["spectrum"] + ridge) + (alpha - 1) * (v.T * weights) @ v
    return np.linalg.solve(gram, alpha * weights @ v)


def _times(row: np.ndarray, arrays: Any, name: str) -> np.ndarray:
    """The row times a matrix, which is dense or else the parts of a CSR array."""
    used = np.flatnonzero(row)
    if name in arrays:
        return row[used] @ arrays[name][used]
    data, columns, starts, shape = (
        arrays[f"{name}.{part}"] for part in ("data", "indices", "indptr", "shape")
    )
    lengths = starts[used + 1] - starts[used]
    entries = np.arange(lengths.sum()) + np.repeat(starts[used + 1] - np.cumsum(lengths), lengths)
    return np.bincount(columns[entries], data[entries] * np.repeat(row[used], lengths), shape[1])


def _decay(ages: np.ndarray, half_life: float) -> np.ndarray:
    return np.exp2(-np.minimum(ages / half_life, 40)) if half_life else np.ones(len(ages))


def _finite(scores: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(scores), scores, 0)


def _under(arrays: Any, prefix: str) -> dict[str, np.ndarray]:
    return {name[len(prefix) :]: x for name, x in arrays.items() if name.startswith(prefix)}
