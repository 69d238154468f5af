"""Recommends from the files beside this one. Written by smgjax, which it does not need.

In a shell, `python recommender.py USER...` prints a line of JSON for each user.
"""

from __future__ import annotations

import hashlib
import importlib.util
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

FORMAT = 1


class Recommender:
    """`users`, `items` and `popularity` are the model's arrays, and `scoring` is its formula.

    In an export for FAISS, any inner-product index over the same vectors can replace `index`.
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
        self.index: Any = None
        if self.about["to"] == "faiss":
            import faiss

            self.index = faiss.read_index(str(folder / "items.faiss"))

    def recommend(self, user: str, k: int = 10, depth: int | None = None) -> dict[str, Any]:
        """The user's best unseen items. A user who has no vector gets popular ones."""
        if k < 1:
            raise ValueError(f"k must be at least 1, not {k}.")
        row = self.rows.get(str(user))
        if row is not None and self._arrays["trained"][row]:
            status, source, items = "known", "model", self.top(row, k, depth)
        else:
            status, source = "unknown" if row is None else "filtered_out", "popular"
            items = self._unseen(row, self._arrays["popular"])[:k]
        ids = [self.item_ids[each] for each in items]
        return {"user": str(user), "status": status, "source": source, "items": ids}

    def top(self, row: int, k: int, depth: int | None = None) -> np.ndarray:
        """The rows of the best unseen items, for the user in that row."""
        if self.index is None:
            return self._best(row, self._unseen(row, np.arange(len(self.items))), k)
        if self.about["serving"] == "index":
            return self._retrieve(row, k)
        return self._best(row, self._retrieve(row, max(k, depth or self.about["depth"])), k)

    def _retrieve(self, row: int, count: int) -> np.ndarray:
        query = self.scoring.query(self.users[[row]])
        _, (found,) = self.index.search(query, int(count + len(self._seen(row))))
        return self._unseen(row, found[found >= 0])[:count]  # FAISS pads a short result with -1.

    def _best(self, row: int, items: np.ndarray, k: int) -> np.ndarray:
        blocks = np.array_split(items, len(items) // 65536 + 1)
        scores = np.concatenate([self._scores(row, block) for block in blocks])
        order = np.argsort(-scores, kind="stable")
        return items[order[np.isfinite(scores[order])][:k]]

    def _scores(self, row: int, items: np.ndarray) -> np.ndarray:
        arguments = self.users[row], self.items[items], self.popularity[items]
        if self.similarity is None:
            return self.scoring.score(*arguments)
        import torch

        with torch.no_grad():
            return self.similarity(*map(torch.from_numpy, arguments)).numpy()

    def _seen(self, row: int) -> np.ndarray:
        starts = self._arrays["seen_starts"]
        return self._arrays["seen_items"][starts[row] : starts[row + 1]]

    def _unseen(self, row: int | None, items: np.ndarray) -> np.ndarray:
        return items if row is None else items[~np.isin(items, self._seen(row))]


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
