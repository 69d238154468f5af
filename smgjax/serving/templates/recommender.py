"""Recommends from the files beside this one. Written by smgjax, which it does not need.

In a shell, `python recommender.py USER...` prints a line of JSON for each user.
"""

from __future__ import annotations

import functools
import hashlib
import importlib.util
import json
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

FORMAT = 1

_NOTHING = np.zeros(0, int)
_ITEMS_AT_ONCE = 65536

Ranked = tuple[np.ndarray, Any]
"""Items' rows, the best first, and their scores if they have any."""


class Items(list):
    """Ids, the best first.

    `source` is `model` or `popular`, and only a model's items have `scores`. `skipped` has the ids
    of the basket that the model does not know.
    """

    source: str = "model"
    scores: list[float] | None = None
    skipped: tuple[str, ...] = ()


class _Query(NamedTuple):
    vector: np.ndarray
    seen: np.ndarray
    lexical: np.ndarray | None = None


class Recommender:
    """`users`, `items` and `popularity` are the model's arrays, and `scoring` is its formula.

    In an export for FAISS, any inner-product index over the same vectors can replace `index`.

    If the model is a blend of signals, those are of one signal's vectors, and `blend` ranks.

    Each request takes `only`, the ids that may be given, and `exclude`, those that may not.
    """

    similarity: Any = None
    index: Any = None

    def __init__(self, folder: str | Path | None = None) -> None:
        folder = Path(folder or Path(__file__).parent)
        about, inputs = _manifest(folder), None
        with np.load(folder / "embeddings.npz", allow_pickle=False) as stored:
            arrays = dict(stored)
        if "inputs" in arrays:
            inputs = _module(folder / "inputs.py").Inputs.from_arrays(arrays)
        ids = json.loads((folder / "ids.json").read_bytes())
        self._open(about, ids, arrays, _module(folder / about["module"]), inputs)
        if about["to"] == "torch":
            self.similarity = self.scoring.Similarity()
        if about["to"] == "faiss":
            faiss = import_faiss(self.inputs and self.inputs.text_model)
            self.index = faiss.read_index(str(folder / "items.faiss"))

    def _open(self, about: Any, ids: Any, arrays: Any, scoring: Any, inputs: Any) -> None:
        self.about, self._arrays, self.scoring, self.inputs = about, arrays, scoring, inputs
        self.user_ids, self.item_ids = ids["users"], ids["items"]
        self.rows = {user: row for row, user in enumerate(self.user_ids)}
        self.item_rows = {item: row for row, item in enumerate(self.item_ids)}
        self.users, self.items = arrays["users"], arrays["items"]
        self.popularity = arrays["popularity"]
        self.blend: Any = scoring.open_blend(arrays) if hasattr(scoring, "open_blend") else None

    def recommend(
        self,
        user: str,
        k: int = 10,
        depth: int | None = None,
        *,
        only: Any = None,
        exclude: Any = None,
    ) -> dict[str, Any]:
        """The user's best unseen items. A user whom the model does not know gets popular ones."""
        allowed, row = self._allowed(k, only, exclude), self.rows.get(str(user))
        if row is not None and self._arrays["trained"][row]:
            status, items = "known", self._ids(self.for_known(row, k, depth, allowed))
        else:
            status = "unknown" if row is None else "filtered_out"
            items = self._popular(self._seen(row), k, allowed)
        return {"user": str(user), "status": status, "source": items.source, "items": items}

    def recommend_for(
        self,
        history: Any,
        features: Any = None,
        k: int = 10,
        *,
        ages: Any = None,
        only: Any = None,
        exclude: Any = None,
    ) -> Items:
        """The best items for a basket, which has its latest item last. An empty one gets popular.

        `ages` says how long ago each item was, in days or in the unit of the log's times.
        `features` are the user's, by name.
        """
        allowed, ids = self._allowed(k, only, exclude), _texts(history)
        if self.about["retrieval"]:
            raise ValueError("This model is of queries and documents, and takes no history.")
        if ages is not None:
            ages = np.asarray(ages, float)
            if ages.shape != (len(ids),) or not np.isfinite(ages).all():
                raise ValueError(f"The {len(ids)} items of the history need an age each.")
            ages = ages[[each in self.item_rows for each in ids]]
        towers = self.inputs is not None and bool(self.inputs.towers)
        if features and not towers:
            raise ValueError("This model reads a history, and no --features.")
        rows = self._rows_of(ids)
        seen = _NOTHING if self.about["repeats"] else rows
        if not (len(rows) or features):
            items = self._popular(seen, k, allowed)
        elif self.blend is not None:
            items = self._ids(self.blend.top(self.blend.basket(rows, ages), seen, k, allowed))
        else:
            distinct = np.unique(rows)
            vector = (
                self.inputs.of_history(distinct.tolist(), features or {})[0]
                if towers
                else _unit(self.items[distinct].sum(axis=0)) @ self._arrays["fold_in"]
            )
            items = self._ids(self._top(_Query(vector, seen), k, None, allowed))
        items.skipped = tuple(dict.fromkeys(x for x in ids if x not in self.item_rows))
        return items

    def similar(self, item: str, k: int = 10, *, only: Any = None, exclude: Any = None) -> Items:
        """Other items, by a blend's signals that relate items, or else by the vectors' cosine."""
        allowed, rows = self._allowed(k, only, exclude), self._rows_of([str(item)])
        if len(rows) and self.blend and len(self.blend.unrelated) < len(self.blend.signals):
            basket = self.blend.basket(rows)
            return self._ids(self.blend.top(basket, rows, k, allowed, self.blend.unrelated))
        if self.items[rows].any():
            cosines = self.items @ _unit(self.items[rows[0]]) / self._lengths
            others = self._free(rows, allowed)
            return self._ids(self._ordered(others, cosines[others], k))
        items = self._popular(rows, k, allowed)
        items.skipped = () if len(rows) else (str(item),)
        return items

    def search(
        self,
        text: str | None = None,
        vector: Any = None,
        k: int = 10,
        *,
        runs: Any = None,
        only: Any = None,
        exclude: Any = None,
    ) -> Items:
        """A new query's best documents. With both, the text is for `lexical` alone.

        For a blend of several models, `vector` may be a mapping from their names. `runs` maps the
        name of each run that it reads to that engine's scores for this query, by document.
        """
        allowed = self._allowed(k, only, exclude)
        if not self.about["retrieval"] or (text is None and vector is None and not runs):
            raise ValueError("A model of queries and documents takes a text, a vector, or both.")
        asked = self.inputs.words and self.inputs.words.counts([text or ""])
        if self.blend is not None:
            given = self._given(text, vector, runs or {})
            given |= {} if asked is None else {"words": self.scoring.Row(asked.indices, asked.data)}
            return self._ids(
                self.blend.top(self.scoring.History(given=given), _NOTHING, k, allowed)
            )
        vector = self.inputs.of_texts([text])[0] if vector is None else vector
        query = _Query(_checked(vector, self.items.shape[1]), _NOTHING, self._lexical(asked))
        return self._ids(self._top(query, k, None, allowed))

    def top(self, row: int, k: int, depth: int | None = None) -> np.ndarray:
        """The rows of the best unseen items, for the user in that row."""
        return self.for_known(row, k, depth, None)[0]

    def for_known(self, row: int, k: int, depth: int | None, allowed: Any) -> Ranked:
        """`top` with any scores, among the items of any mask."""
        seen = self._seen(row)
        if "lists" in self._arrays:  # What stands in for the model follows a list that is short.
            items = self._arrays["lists"][row]
            items = _among(items[items >= 0], allowed)
            if len(items) < k:
                more, _ = self.blend.top(self.blend.history_of(row), seen, 2 * k, allowed)
                items = np.concatenate([items, _without(more, items)])
            return items[:k], None
        by_index = self.index is not None and self.about["serving"] == "index" and allowed is None
        if self.blend is not None and not (by_index and self.users[row].any()):
            return self.blend.top(self.blend.history_of(row), seen, k, allowed)
        asked = self.inputs.asked[[row]] if self.inputs and self.inputs.words else None
        return self._top(_Query(self.users[row], seen, self._lexical(asked)), k, depth, allowed)

    def _given(self, text: str | None, vector: Any, runs: Any) -> dict[str, Any]:
        """The vectors and the lists that a blend reads of a query."""
        keys = dict.fromkeys(signal.key.partition("_")[::2] for signal in self.blend.signals)
        models, lists = ([n for kind, n in keys if kind == x] for x in ("vectors", "list"))
        vectors = dict(
            vector if isinstance(vector, Mapping) else zip(models, [vector], strict=False)
        )
        for name in runs.keys() - lists:
            raise ValueError(
                f"The model reads no run {name}. It reads: {', '.join(lists) or 'none'}."
            )
        given = {}
        for name in models:
            if (own := vectors.get(name)) is None:
                if text is None or name not in self.inputs.text_models:
                    raise ValueError(f"The model needs the query's vector from {name}.")
                own = self.inputs.of_query(text, name)
            given[f"vectors_{name}"] = _checked(own, self.blend.width_of(f"vectors_{name}"))
        for name, scores in runs.items():
            values = self.inputs.of_run(scores, self.item_rows)
            given[f"list_{name}"] = self.scoring.Row(list(values), list(values.values()))
        return given

    def _top(self, query: _Query, k: int, depth: int | None, allowed: Any) -> Ranked:
        """Every free item is scored, unless an index or a pool finds enough of them."""
        count, items = 0, None
        if self.index is not None:
            exact = self.about["serving"] == "index"
            count = k if exact else max(k, depth or self.about["depth"])
            if len(found := self._retrieve(query, count, allowed)) == count or allowed is None:
                if exact:
                    return found, None
                items = found
        elif self.inputs and (count := self.inputs.pool):
            items = self._free(query.seen, allowed)
            items = items[_highest((self.items @ query.vector / self._lengths)[items], count)]
        if items is None:
            items = self._free(query.seen, allowed)
        elif query.lexical is not None:
            matches = _without(_among(np.flatnonzero(query.lexical > 0), allowed), query.seen)
            items = np.union1d(items, matches[_highest(query.lexical[matches], count)])
        blocks = np.array_split(items, len(items) // _ITEMS_AT_ONCE + 1)
        return self._ordered(items, np.concatenate([self._scores(query, x) for x in blocks]), k)

    def _retrieve(self, query: _Query, count: int, allowed: Any) -> np.ndarray:
        share = 1 if allowed is None else max(allowed.mean() / 2, 0.01)
        transformed = self.scoring.query(query.vector[None])
        _, (found,) = self.index.search(transformed, int((count + len(query.seen)) / share))
        found = found[found >= 0]  # FAISS pads a short result with -1.
        return _without(_among(found, allowed), query.seen)[:count]

    def _scores(self, query: _Query, items: np.ndarray) -> np.ndarray:
        arguments = [query.vector, self.items[items], self.popularity[items]]
        arguments += [] if query.lexical is None else [query.lexical[items]]
        if self.similarity is None:
            return self.scoring.score(*arguments)
        import torch

        with torch.no_grad():
            return self.similarity(*map(torch.from_numpy, arguments)).numpy()

    def _ordered(self, items: np.ndarray, scores: np.ndarray, k: int) -> Ranked:
        """A fixed lot settles ties."""
        kept = np.isfinite(scores)
        if kept.sum() > k:
            kept &= scores >= np.partition(scores[kept], -k)[-k]
        items, scores = items[kept], scores[kept]
        order = np.lexsort((self._arrays["lots"][items], -scores))[:k]
        return items[order], scores[order]

    def _popular(self, seen: np.ndarray, k: int, allowed: Any) -> Items:
        leading = _among(self._arrays["popular"], allowed)[: k + len(seen)]
        items = self._ids((_without(leading, seen)[:k], None))
        items.source = "popular"
        return items

    def _allowed(self, k: int, only: Any, exclude: Any) -> np.ndarray | None:
        """A mask of the items, if there is a filter."""
        if isinstance(k, bool) or not isinstance(k, int | np.integer) or k < 1:
            raise ValueError(f"k must be at least 1, not {k}.")
        if only is None and exclude is None:
            return None
        allowed = np.full(len(self.item_ids), only is None)
        allowed[self._rows_of(_texts(only))] = True
        allowed[self._rows_of(_texts(exclude))] = False
        return allowed

    def _free(self, seen: np.ndarray, allowed: Any) -> np.ndarray:
        free = np.ones(len(self.item_ids), bool) if allowed is None else allowed.copy()
        free[seen] = False
        return np.flatnonzero(free)

    @functools.cached_property
    def _lengths(self) -> np.ndarray:
        return np.sqrt(np.einsum("ij,ij->i", self.items, self.items)).clip(1e-12)

    def _lexical(self, asked: Any) -> np.ndarray | None:
        return None if asked is None else (asked @ self.inputs.postings).toarray()[0]

    def _seen(self, row: int | None) -> np.ndarray:
        starts, items = self._arrays["seen_starts"], self._arrays["seen_items"]
        return items[:0] if row is None else items[starts[row] : starts[row + 1]]

    def _rows_of(self, ids: list[str]) -> np.ndarray:
        return np.array([row for row in map(self.item_rows.get, ids) if row is not None], int)

    def _ids(self, ranked: Ranked) -> Items:
        items = Items(map(self.item_ids.__getitem__, ranked[0].tolist()))
        items.scores = None if ranked[1] is None else ranked[1].tolist()
        return items


def import_faiss(text_model: str | None) -> Any:
    """After sentence-transformers, if that may be used: on macOS the other order can crash."""
    if text_model and importlib.util.find_spec("sentence_transformers"):
        importlib.import_module("sentence_transformers")
    return importlib.import_module("faiss")


def _texts(ids: Any) -> list[str]:
    """One id may stand alone."""
    several = isinstance(ids, Iterable) and not isinstance(ids, str)
    return list(map(str, ids if several else [] if ids is None else [ids]))


def _checked(vector: Any, width: int) -> np.ndarray:
    vector = np.asarray(vector, np.float32)
    if vector.shape != (width,):
        raise ValueError(f"The query has {vector.size} dimensions, and the run's have {width}.")
    if not np.isfinite(vector).all():
        raise ValueError("A query's vector must be finite numbers.")
    return vector


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / max(float(np.linalg.norm(vector)), 1e-12)


def _among(items: np.ndarray, allowed: Any) -> np.ndarray:
    return items if allowed is None else items[allowed[items]]


def _without(items: np.ndarray, seen: np.ndarray) -> np.ndarray:
    return items[~np.isin(items, seen)] if len(seen) else items


def _highest(scores: np.ndarray, count: int) -> np.ndarray:
    return (
        np.argpartition(-scores, count)[:count] if count < len(scores) else np.arange(len(scores))
    )


def checksum(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as stream:
        while block := stream.read(2**20):
            digest.update(block)
    return digest.hexdigest()


def _manifest(folder: Path) -> dict[str, Any]:
    about = json.loads((folder / "export.json").read_bytes())
    if about["format"] > FORMAT:
        raise ValueError(f"{folder} has format {about['format']}, and this code reads {FORMAT}.")
    for name, expected in about["checksums"].items():
        if checksum(folder / name) != expected:
            raise ValueError(f"{folder / name} is damaged, or belongs to another export.")
    return about


def _module(path: Path) -> Any:
    spec: Any = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


if __name__ == "__main__":
    recommender = Recommender()
    for name in sys.argv[1:]:
        print(json.dumps(recommender.recommend(name)))
