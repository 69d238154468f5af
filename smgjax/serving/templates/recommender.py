"""Recommends from the files beside this one. Written by smgjax, which it does not need.

In a shell, `python recommender.py USER...` prints a line of JSON for each user.
"""

from __future__ import annotations

import functools
import hashlib
import importlib.util
import json
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

FORMAT = 1


class _Query(NamedTuple):
    vector: np.ndarray
    seen: np.ndarray
    lexical: np.ndarray | None = None


class Recommender:
    """`users`, `items` and `popularity` are the model's arrays, and `scoring` is its formula.

    In an export for FAISS, any inner-product index over the same vectors can replace `index`.

    If the model is a blend of signals, those are of one signal's vectors, and `blend` ranks.
    """

    def __init__(self, folder: str | Path | None = None) -> None:
        folder = Path(folder or Path(__file__).parent)
        self.about = _manifest(folder)
        ids = json.loads((folder / "ids.json").read_bytes())
        self.user_ids, self.item_ids = ids["users"], ids["items"]
        self.rows = {user: row for row, user in enumerate(self.user_ids)}
        with np.load(folder / "embeddings.npz", allow_pickle=False) as arrays:
            self._arrays = dict(arrays)
        self.users, self.items = self._arrays["users"], self._arrays["items"]
        self.popularity = self._arrays["popularity"]
        self.scoring = _module(folder / self.about["module"])
        self.similarity: Any = self.scoring.Similarity() if self.about["to"] == "torch" else None
        self.inputs: Any = None
        if "inputs" in self._arrays:
            self.inputs = _module(folder / "inputs.py").Inputs.from_arrays(self._arrays)
        self.blend: Any = None
        if hasattr(self.scoring, "open_blend"):
            self.blend = self.scoring.open_blend(self._arrays)
        self.index: Any = None
        if self.about["to"] == "faiss":
            faiss = import_faiss(self.inputs and self.inputs.text_model)
            self.index = faiss.read_index(str(folder / "items.faiss"))

    def recommend(self, user: str, k: int = 10, depth: int | None = None) -> dict[str, Any]:
        """The user's best unseen items. A user who has no vector gets popular ones."""
        _check(k)
        row = self.rows.get(str(user))
        if row is not None and self._arrays["trained"][row]:
            status, source, items = "known", "model", self.top(row, k, depth)
        else:
            status, source = "unknown" if row is None else "filtered_out", "popular"
            items = _without(self._arrays["popular"], self._seen(row))[:k]
        return {"user": str(user), "status": status, "source": source, "items": self._ids(items)}

    def search(self, text: str | None = None, vector: Any = None, k: int = 10) -> list[str]:
        """A new query's best documents. With both, the text is for `lexical` alone."""
        _check(k)
        if self.inputs is None or (text is None and vector is None):
            raise ValueError("A model of queries and documents takes a text, a vector, or both.")
        vector = self.inputs.of_texts([text])[0] if vector is None else np.float32(vector)
        asked = self.inputs.words and self.inputs.words.counts([text or ""])
        return self._ids(self._top(_Query(vector, self._seen(None), self._lexical(asked)), k))

    def recommend_for(self, history: Any, features: Any = None, k: int = 10) -> list[str]:
        """A new user's best items, given their items, the latest last, and features by name."""
        _check(k)
        if self.blend is not None:
            return self._ids(self._for_basket(history, features, k))
        if "lists" in self._arrays:
            raise ValueError("This export has a list for each known user, and reads no history.")
        if self.inputs is None:
            raise ValueError("This model has a vector for each known user, and reads no history.")
        seen = np.flatnonzero(np.isin(self.item_ids, [str(each) for each in history]))
        vector = self.inputs.of_history(seen.tolist(), features or {})[0]
        return self._ids(self._top(_Query(vector, seen[:0] if self.about["repeats"] else seen), k))

    def top(self, row: int, k: int, depth: int | None = None) -> np.ndarray:
        """The rows of the best unseen items, for the user in that row."""
        if "lists" in self._arrays:
            return self._stored(row, k)
        if self.blend is not None and (self.index is None or self.about["serving"] != "index"):
            return self.blend.top(self.blend.history_of(row), self._seen(row), k)
        asked = self.inputs.asked[[row]] if self.inputs and self.inputs.words else None
        return self._top(_Query(self.users[row], self._seen(row), self._lexical(asked)), k, depth)

    def _stored(self, row: int, k: int) -> np.ndarray:
        """Popular items follow a list that is too short."""
        items = self._arrays["lists"][row]
        items = items[items >= 0]
        if len(items) < k:
            items = np.r_[items, _without(self._arrays["popular"], np.r_[items, self._seen(row)])]
        return items[:k]

    def _for_basket(self, history: Any, features: Any, k: int) -> np.ndarray:
        if features:
            raise ValueError("This model is made of signals, which read no features.")
        items = [self._item_rows[each] for each in map(str, history) if each in self._item_rows]
        basket = self.blend.basket(items)
        return self.blend.top(basket, basket.items[: 0 if self.about["repeats"] else None], k)

    @functools.cached_property
    def _item_rows(self) -> dict[str, int]:
        return {item: row for row, item in enumerate(self.item_ids)}

    def _top(self, query: _Query, k: int, depth: int | None = None) -> np.ndarray:
        if self.index is not None and self.about["serving"] == "index":
            return self._retrieve(query, k)
        if self.index is not None:
            count = max(k, depth or self.about["depth"])
            items = self._retrieve(query, count)
        elif self.inputs and (count := self.inputs.pool):
            lengths = np.sqrt(np.einsum("ij,ij->i", self.items, self.items)).clip(1e-12)
            items = _highest(self.items @ query.vector / lengths, count)
        else:
            return self._best(query, _without(np.arange(len(self.items)), query.seen), k)
        if query.lexical is not None:
            matches = _highest(query.lexical, count)
            items = np.union1d(items, matches[query.lexical[matches] > 0])
        return self._best(query, _without(items, query.seen), k)

    def _retrieve(self, query: _Query, count: int) -> np.ndarray:
        transformed = self.scoring.query(query.vector[None])
        _, (found,) = self.index.search(transformed, int(count + len(query.seen)))
        return _without(found[found >= 0], query.seen)[:count]  # FAISS pads a short result with -1.

    def _best(self, query: _Query, items: np.ndarray, k: int) -> np.ndarray:
        blocks = np.array_split(items, len(items) // 65536 + 1)
        scores = np.concatenate([self._scores(query, block) for block in blocks])
        order = np.argsort(-scores, kind="stable")
        return items[order[np.isfinite(scores[order])][:k]]

    def _scores(self, query: _Query, items: np.ndarray) -> np.ndarray:
        arguments = [query.vector, self.items[items], self.popularity[items]]
        arguments += [] if query.lexical is None else [query.lexical[items]]
        if self.similarity is None:
            return self.scoring.score(*arguments)
        import torch

        with torch.no_grad():
            return self.similarity(*map(torch.from_numpy, arguments)).numpy()

    def _lexical(self, asked: Any) -> np.ndarray | None:
        return None if asked is None else (asked @ self.inputs.postings).toarray()[0]

    def _seen(self, row: int | None) -> np.ndarray:
        starts, items = self._arrays["seen_starts"], self._arrays["seen_items"]
        return items[:0] if row is None else items[starts[row] : starts[row + 1]]

    def _ids(self, items: np.ndarray) -> list[str]:
        return [self.item_ids[each] for each in items]


def import_faiss(text_model: str | None) -> Any:
    """After sentence-transformers, if that may be used: on macOS the other order can crash."""
    if text_model and importlib.util.find_spec("sentence_transformers"):
        importlib.import_module("sentence_transformers")
    return importlib.import_module("faiss")


def _check(k: int) -> None:
    if k < 1:
        raise ValueError(f"k must be at least 1, not {k}.")


def _without(items: np.ndarray, seen: np.ndarray) -> np.ndarray:
    return items[~np.isin(items, seen)]


def _highest(scores: np.ndarray, count: int) -> np.ndarray:
    return np.argpartition(-scores, min(count, len(scores)) - 1)[:count]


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
