"""The rows of the tables that `signals.sql` reads."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse

from smgjax import inputs
from smgjax.blending.leaves import Fitted
from smgjax.blending.model import Blend
from smgjax.blending.shortlists import LENGTH
from smgjax.metrics.tree import Tree
from smgjax.serving import source
from smgjax.serving.sql import copying
from smgjax.serving.sql.formulas import blend_sql, metric_sql
from smgjax.signals.histories import LIST, VECTORS

_TINY = 1e-15
"""A smaller coordinate is written as 0, since pgvector raises an error on an underflow."""


@dataclasses.dataclass(eq=False)
class Matrices:
    """Dense and sparse matrices, each stored once, with their items renumbered.

    Attributes:
        numbers: Each item's number in SQL.
    """

    numbers: NDArray[np.integer]
    _held: list[tuple[Any, str]] = dataclasses.field(default_factory=list)

    def add(self, matrix: Any, items: str = "rows") -> int:
        """Its number. Items are its `rows`, its `columns`, `both` or `neither`."""
        for place, (other, _) in enumerate(self._held):
            if _address(other) == _address(matrix):
                return place
        self._held.append((matrix, items))
        return len(self._held) - 1

    def add_counts(self, counts: NDArray[np.floating]) -> int:
        """Row 0 has the items that count, the highest first, and row 1 every item's count."""
        values = np.float32(counts)[np.argsort(self.numbers)]  # type: ignore[index]
        best = np.argsort(-values, kind="stable")
        best = best[values[best] != 0]
        parts = np.r_[values[best], values], np.r_[best, : len(values)]
        starts = [0, len(best), len(best) + len(values)]
        return self.add(csr_array((*parts, starts), (2, len(values))), "neither")

    def vectors(self) -> Iterator[str]:
        """A vector of zeros has no row."""
        for place, (matrix, items) in enumerate(self._held):
            for row, own in enumerate(() if issparse(matrix) else matrix):
                if (own := np.where(np.abs(own) < _TINY, 0, own)).any():
                    number = self.numbers[row] if items == "rows" else row
                    yield copying.row(place, number, copying.array(own, "[]"))

    def sparse_rows(self) -> Iterator[str]:
        for place, (matrix, items) in enumerate(self._held):
            for row in np.flatnonzero(np.diff(matrix.indptr)) if issparse(matrix) else ():
                own = slice(*matrix.indptr[row : row + 2])
                columns, weights = matrix.indices[own], matrix.data[own]
                columns = self.numbers[columns] if items in ("columns", "both") else columns
                number = self.numbers[row] if items in ("rows", "both") else row
                weights = np.where(np.abs(weights) < 1e-37, 0, weights)
                yield copying.row(place, number, copying.array(columns), copying.array(weights))


def of_fold_in(items: Any, fold_in: Any, matrices: Matrices) -> list[str]:
    """A formula of vectors has one signal, which gives a basket its vector."""
    own = np.array([matrices.add(items), matrices.add(items @ fold_in)])
    return [copying.row(1, "fold_in", 0, 0, "f", None, None, copying.array(own), None, None)]


def of_blend(blend: Blend, matrices: Matrices, schema: str) -> tuple[list[str], dict[str, Any]]:
    """The rows of `signals`, and what the model's description says of them."""
    alike: dict[Any, list[Tree]] = {}
    for signal, leaf in zip(source.signals_of(blend), blend.fitted, strict=True):
        alike.setdefault(signal, []).append(leaf)
    models = list(dict.fromkeys(x.key for x in alike if x.key.startswith(VECTORS)))
    rows, kinds = [], []
    for number, (signal, leaves) in enumerate(alike.items(), 1):
        kind, own = _described(fitted := blend.fitted[leaves[0]], matrices)
        embeds = fitted.leaf.signal.embed is not None
        metrics = [
            metric_sql(blend.fitted[x].leaf.metric, schema) if embeds else None for x in leaves
        ]
        given = (
            models.index(signal.key) + 1 if signal.key in models else signal.key.removeprefix(LIST)
        )
        numbers = (fitted.arrays.get(name) for name in ("terms", "spectrum"))
        cells = signal.recent, signal.half_life, signal.reads == "counts", given or None
        arrays = [None if x is None else copying.array(np.asarray(x)) for x in (own, *numbers)]
        rows.append(copying.row(number, kind, *cells, copying.texts(metrics), *arrays))
        kinds.append(kind)
    leaves = [*itertools.chain(*alike.values())]
    return rows, {
        "formula": blend_sql(blend.tree, leaves, schema),
        "shortlist": LENGTH,
        "known": blend.popular.known,
        "fills": any(kind != "list" for kind in kinds),
        "models": [each.removeprefix(VECTORS) for each in models],
        "widths": [blend.histories.given[each].shape[1] for each in models],
        "relates": bool({"rows", "vectors", "fold_in", "wals"} & {*kinds}),
    }


def _described(fitted: Fitted, matrices: Matrices) -> tuple[str, list[int] | None]:
    """Its kind, and its matrices in the order in which SQL reads them. -1 is none."""
    signal, arrays, add = fitted.leaf.signal, fitted.arrays, matrices.add
    if signal.history == "none":
        return "counts", [matrices.add_counts(arrays["counts"])]
    if not arrays:
        return "list" if signal.history == "list" else "own", None
    if signal.history == "query":
        if "queries" in arrays:
            first = add(arrays["queries"], "neither")
        else:
            first = add(arrays["items"]) if "items" in arrays else -1
        postings = add(arrays["postings"], "columns") if "postings" in arrays else -1
        steps = (("to_queries", "rows"), ("to_documents", "columns"))
        return signal.name, [first, postings, *(add(arrays[n], x) for n, x in steps if n in arrays)]
    if "items" not in arrays:
        return "rows", [add(arrays["factor_0"], "both")]
    if "spectrum" in arrays:
        return "wals", [add(arrays["items"])]
    if "fold_in" in arrays:
        return "fold_in", [add(arrays["items"]), add(arrays["items"] @ arrays["fold_in"])]
    return "vectors", [add(arrays["items"]), add(arrays["factor_0"])]


def _address(matrix: Any) -> tuple[Any, ...]:
    return (matrix.data if issparse(matrix) else matrix).ctypes.data, matrix.shape


def word_rows(words: inputs.Vocabulary) -> Iterator[str]:
    """The terms, and then the stop words."""
    from bm25s.tokenization import Tokenizer

    yield from (copying.row(copying.text(term), place) for place, term in enumerate(words.terms))
    stopped = () if words.language == "none" else Tokenizer(stopwords=words.language).stopwords
    yield from (copying.row(copying.text(word), None) for word in sorted({*stopped}))


def word_rules(words: inputs.Vocabulary, schema: str) -> dict[str, Any]:
    """What a word is, spelled out, since a server's own letters and cases depend on its locale."""
    letters = {*"abcdefghijklmnopqrstuvwxyz", *itertools.chain(*words.terms)}
    cased = [x for x in map(chr, range(0xD800)) if x != x.lower() and len(x.lower()) == 1]
    latin = [x for x in cased if x.lower() in letters or x < "\u0250"]
    others = inputs.INDIC if words.any_script else ""
    return {
        "word": f"[{_word_characters()}{others}]{{2,}}",
        "unspaced": f"[{inputs.UNSPACED}]+" if words.any_script else None,
        "upper": "".join(latin),
        "lower": "".join(each.lower() for each in latin),
        "stemmer": None if words.language == "none" else f"{schema}.stem_{words.language}",
    }


@functools.cache
def _word_characters() -> str:
    runs = re.findall(r"\w+", "".join(map(chr, range(0x10000))))
    return "".join(f"{run[0]}-{run[-1]}" for run in runs)
