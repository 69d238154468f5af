"""A blend's ranking of one history or query. An export holds a copy, and needs only NumPy."""

from typing import Any, NamedTuple

import numpy as np

_NOTHING = np.zeros(0, int)
_NEAREST, _FUSION_CONSTANT = 100, 60


class Row(NamedTuple):
    """The entries of a sparse row."""

    columns: np.ndarray = _NOTHING
    values: np.ndarray = _NOTHING


class History(NamedTuple):
    """A user's rows, of which an item may have several, or a query.

    Attributes:
        ages: How much older each row is than the latest. `later` is how many rows are later.
        user: A known user's row, or -1.
        given: A query's `words`, each model's `vectors_NAME` and each run's `list_NAME`.
    """

    items: np.ndarray = _NOTHING
    ages: np.ndarray = _NOTHING
    later: np.ndarray = _NOTHING
    user: int = -1
    given: Any = None


class Signal(NamedTuple):
    """A signal of the blend. The names of its arrays begin with `prefix`.

    Attributes:
        reads: `items`, `counts`, `query`, `list` or `none`.
        key: That of the vectors or the list in `History.given`.
        scored: In place of the arrays, a function from a history to what `Blend.scored` gives.
    """

    prefix: str
    reads: str = "items"
    key: str = ""
    recent: float = 0.0
    half_life: float = 0.0
    of_vectors: Any = None
    scored: Any = None


class Blend:
    """The signals name a shortlist, and the formula orders it. A `shortlist` of 0 is every item."""

    def __init__(self, arrays: Any, signals: list[Signal], formula: Any, shortlist: int) -> None:
        self.signals, self.formula, self.shortlist = signals, formula, shortlist
        own = _under(arrays, "blend.")
        self._arrays = {
            n.rstrip("="): own[x.tobytes().decode()] if n.endswith("=") else x
            for n, x in own.items()
        }
        self._fitted = [_under(self._arrays, signal.prefix) for signal in signals]
        self._given = _under(self._arrays, "given.")
        self._popular = self._arrays["popular"]
        self._places = np.argsort(self._popular)
        self._fills = any(signal.reads != "list" for signal in signals)
        self.unrelated = {
            place
            for place, signal in enumerate(signals)
            if signal.reads not in ("items", "counts") or not (self._fitted[place] or signal.scored)
        }
        """The signals that do not lead from an item to others."""

    def history_of(self, user: int) -> History:
        rows = slice(*self._arrays["history.starts"][user : user + 2])
        items, ages, later = (self._arrays[f"history.{x}"][rows] for x in History._fields[:3])
        given = {name: x[user] for name, x in self._given.items() if "." not in name}
        for name in (x.removesuffix(".indptr") for x in self._given if x.endswith(".indptr")):
            own = slice(*self._given[f"{name}.indptr"][user : user + 2])
            given[name] = Row(*(self._given[f"{name}.{x}"][own] for x in ("indices", "data")))
        return History(items, ages, later, user, given)

    def basket(self, items: Any, ages: Any = None) -> History:
        """A stranger's items, with how long ago each was, or else with the latest last."""
        items = np.asarray(items, int)
        if ages is None or not len(items):
            return History(items, np.zeros(len(items)), np.arange(len(items))[::-1])
        ages = np.asarray(ages, float)
        return History(items, ages - ages.min(), np.searchsorted(np.sort(ages), ages))

    def width_of(self, key: str) -> int:
        """Of a model's vectors."""
        return int(self._given[key].shape[1])

    def top(
        self, history: History, hidden: Any, k: int, allowed: Any = None, silent: Any = ()
    ) -> tuple[np.ndarray, np.ndarray]:
        """The best items that are not `hidden`, and their scores.

        A mask of the `allowed` ones leaves their order as it is. `silent` signals count as 0.
        """
        size, known = len(self._popular), dict[Any, Any]()
        free, zeros = np.ones(size, bool), np.zeros(size, np.float32)
        free[hidden] = False
        with np.errstate(all="ignore"):
            scored = [
                (zeros, zeros.take) if place in silent else self.scored(place, history, known)
                for place in range(len(self.signals))
            ]
            everywhere = list({id(scores): scores for scores, _ in scored}.values())
            items, count = self._candidates(everywhere, free, k)
            if allowed is not None and len(items) < size and allowed[items].sum() < k:
                items, _ = self._candidates(everywhere, free, size)
            scores = np.zeros(len(items), np.float32)
            if count:
                columns = [_finite(at(items[:count]))[:, None] for _, at in scored]
                length = np.full((count, 1), _length(history), np.float32)
                scores[:count] = np.broadcast_to(self.formula(columns, length), (count, 1))[:, 0]
        sound = np.isfinite(scores) & (np.arange(len(items)) < count)
        order = np.argsort(np.where(sound, -scores, np.inf), kind="stable")
        order = (order if allowed is None else order[allowed[items[order]]])[:k]
        least = scores[sound].min() if sound.any() else 0
        return items[order], np.where(sound[order], scores[order], least)

    def scored(self, place: int, history: History, known: dict[Any, Any]) -> tuple[np.ndarray, Any]:
        """What a signal names items by, and a function that gives its value at some of them."""
        signal, arrays = self.signals[place], self._fitted[place]
        if signal.scored is not None:
            return signal.scored(history)
        if (key := signal._replace(of_vectors=None)) not in known:
            of = _of_query if signal.reads == "query" else _of_history
            known[key] = of(signal, arrays, history, len(self._popular))
        scores, u = known[key]
        if signal.of_vectors is None or not u.any():
            return scores, scores.take
        return scores, lambda items: signal.of_vectors(u, arrays["items"][items])

    def _candidates(self, scored: list[np.ndarray], free: np.ndarray, k: int) -> tuple[Any, int]:
        """Signals take turns to name their best, and popular items follow. Also how many count."""
        if not self.shortlist:
            return self._popular[free[self._popular]], int(free.sum())
        count, size = max(k, self.shortlist), len(free)
        lists = [self._named(scores, free, count) for scores in scored]
        turns = np.sort(np.concatenate([np.arange(len(each)) * size + each for each in lists]))
        places = turns % size
        if max(map(len, lists)) < count and (self._fills or not any(map(np.any, scored))):
            places = np.concatenate([places, np.flatnonzero(free[self._popular])[:count]])
        first = np.sort(np.unique(places, return_index=True)[1])[:count]
        listed = (first < len(turns)) | (places[first] < self._arrays["known"])
        return self._popular[places[first]], min(int(listed.sum()), self.shortlist)

    def _named(self, scores: np.ndarray, free: np.ndarray, count: int) -> np.ndarray:
        """A signal's best items, as places in the order of popularity, which settles ties."""
        items = np.flatnonzero(free & (scores != 0) & (scores > -np.inf))
        own = scores[items]
        if len(items) > count:
            kept = own >= np.partition(own, -count)[-count]
            items, own = items[kept], own[kept]
        places = self._places[items]
        return places[np.lexsort((places, -own))[:count]]


def standardised(x: Any, count: int) -> np.ndarray:
    """`z`, over a shortlist of that many items. What is constant becomes 0."""
    x = np.asarray(x, float) + np.zeros((count, 1))
    centred = x - x.sum() / count
    spread = (np.vdot(centred, centred) / count) ** 0.5
    return 0 * x if spread <= 1e-6 * np.abs(x).max() else centred / spread


def reciprocal_rank(x: Any, count: int) -> np.ndarray:
    """`rrf`, likewise."""
    x = np.asarray(x) + np.zeros((count, 1))
    ahead = np.searchsorted(np.sort(-x[x != 0]), -x)
    return np.where(x != 0, 1 / (_FUSION_CONSTANT + 1 + ahead), 0)


def _length(history: History) -> float:
    words = (history.given or {}).get("words")
    return len(set(history.items.tolist())) if words is None else words.values.sum()


def _of_history(signal: Signal, arrays: Any, history: History, size: int) -> tuple[Any, Any]:
    """The scores of every item, and any vector that they come from."""
    if signal.reads == "none":
        return arrays["counts"], None
    if signal.reads == "list":
        return _dense((history.given or {}).get(signal.key, Row()), size), None
    weights = _decay(history.later, signal.recent) * _decay(history.ages, signal.half_life)
    items, places = np.unique(history.items, return_inverse=True)
    row = Row(items, np.zeros(len(items), np.float32))
    (np.add if signal.reads == "counts" else np.maximum).at(row.values, places, np.float32(weights))
    if "items" not in arrays:
        return _scores(arrays, row, size), None
    kept = "users" in arrays and history.user >= 0 and not (signal.recent or signal.half_life)
    u = arrays["users"][history.user] if kept else _vector(arrays, row).astype(np.float32)
    return arrays["items"] @ u, u


def _scores(arrays: Any, row: Row, size: int) -> np.ndarray:
    if "steps" in arrays:  # graph
        mass = _dense(row, size) * arrays["before"]
        for _ in range(int(arrays["steps"])):
            mass = _step(
                _step(mass, arrays, "to_items", "to_users"), arrays, "to_users", "to_items"
            )
        return mass * arrays["after"]
    if "inverse" in arrays:  # ease, where users are far fewer than items
        weighted = Row(row.columns, row.values * arrays["before"][row.columns])
        users = arrays["inverse"] @ _times(weighted, arrays, "to_items")
        scores = _applied(arrays, "to_items", users) * arrays["after"]
        return (scores - _dense(row, size) * arrays["own"]).astype(np.float32)
    return _times(row, arrays, "factor_0") if arrays else _dense(row, size)  # own has no arrays.


def _vector(arrays: Any, row: Row) -> np.ndarray:
    if "fold_in" in arrays:
        return _unit(_times(row, arrays, "items")) @ arrays["fold_in"]
    if "spectrum" not in arrays:
        return _times(row, arrays, "factor_0")
    count, l2, alpha, nu = arrays["terms"]  # wals solves the user's normal equations.
    v, weights = arrays["items"][row.columns].astype(float), row.values.astype(float)
    ridge = l2 * (1 + (alpha - 1) * weights[v[:, -1] != 0].sum() / count) ** nu
    diagonal = arrays["spectrum"] + ridge
    if len(v) < v.shape[1]:  # By Woodbury's identity, a system with a row for each item.
        gram = np.diag(1 / weights) + (alpha - 1) * (v / diagonal) @ v.T
        return np.linalg.solve(gram, np.full(len(v), alpha)) @ v / diagonal
    gram = np.diag(diagonal) + (alpha - 1) * (v.T * weights) @ v
    return np.linalg.solve(gram, alpha * weights @ v)


def _of_query(signal: Signal, arrays: Any, query: History, size: int) -> tuple[Any, Any]:
    u, words = query.given.get(signal.key), query.given.get("words", Row())
    if "queries" in arrays:  # similar_queries
        weights = _softmax_of_best(arrays["queries"] @ _unit(u), arrays["terms"][0])
        return _times(weights, arrays, "to_documents"), None
    bm25 = _times(words, arrays, "postings") if "postings.shape" in arrays else np.zeros(size)
    if "items" not in arrays:  # lexical
        return bm25, None
    cosines = arrays["items"] @ _unit(u) * arrays["gains"]
    if "terms" not in arrays:  # dense
        return cosines, u
    temperature, lexical = arrays["terms"]
    first = _softmax_of_best(cosines + lexical * bm25 / max(bm25.max(), 1e-12), temperature)
    if "to_queries.shape" in arrays:  # co_relevance
        return _times(_sparse(_times(first, arrays, "to_queries")), arrays, "to_documents"), None
    u = _times(Row(first.columns, first.values * arrays["gains"][first.columns]), arrays, "items")
    return arrays["items"] @ _unit(u) * arrays["gains"], u  # feedback


def _softmax_of_best(scores: np.ndarray, temperature: float) -> Row:
    if not len(scores):
        return Row()
    best = np.argpartition(-scores, min(_NEAREST, len(scores)) - 1)[:_NEAREST]
    weights = np.exp(((scores[best] - scores.max()) / temperature).clip(-40))
    return Row(best, (weights / weights.sum()).astype(np.float32))


def _times(row: Row, arrays: Any, name: str) -> np.ndarray:
    """The row times a matrix, which is dense or else the parts of a CSR array."""
    if name in arrays:
        return row.values.astype(np.float32) @ arrays[name][row.columns]
    data, columns, starts, shape = (
        arrays[f"{name}.{part}"] for part in ("data", "indices", "indptr", "shape")
    )
    ends = starts[row.columns + 1]
    lengths = ends - starts[row.columns]
    entries = np.arange(lengths.sum()) + np.repeat(ends - np.cumsum(lengths), lengths)
    terms = data[entries] * np.repeat(row.values, lengths)
    return np.bincount(columns[entries], terms, shape[1]).astype(np.float32)


def _applied(arrays: Any, name: str, column: np.ndarray) -> np.ndarray:
    """A CSR array times a dense column."""
    data, columns, starts = (arrays[f"{name}.{part}"] for part in ("data", "indices", "indptr"))
    filled, sums = starts[:-1] < starts[1:], np.zeros(len(starts) - 1, column.dtype)
    sums[filled] = np.add.reduceat(data * column.take(columns), starts[:-1][filled])
    return sums


def _step(mass: np.ndarray, arrays: Any, name: str, transpose: str) -> np.ndarray:
    """A dense row times a CSR array. One that meets many entries is faster by the transpose."""
    row, starts = _sparse(mass), arrays[f"{name}.indptr"]
    if 5 * (starts[row.columns + 1] - starts[row.columns]).sum() <= starts[-1]:
        return _times(row, arrays, name)
    return _applied(arrays, transpose, mass)


def _dense(row: Row, size: int) -> np.ndarray:
    values = np.zeros(size, np.float32)
    values[row.columns] = row.values
    return values


def _sparse(values: np.ndarray) -> Row:
    return Row(columns := np.flatnonzero(values), values[columns])


def _unit(u: np.ndarray) -> np.ndarray:
    return u / max(float(np.linalg.norm(u)), 1e-12)


def _decay(ages: np.ndarray, half_life: float) -> np.ndarray:
    return np.exp2(-np.minimum(ages / half_life, 40)) if half_life else np.ones(len(ages))


def _finite(scores: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(scores), scores, 0)


def _under(arrays: Any, prefix: str) -> dict[str, np.ndarray]:
    return {name[len(prefix) :]: x for name, x in arrays.items() if name.startswith(prefix)}
