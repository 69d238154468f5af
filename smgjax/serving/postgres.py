"""The export for pgvector: one psql script that loads, indexes, defines the query and checks it.

Ids reach the server only as rows of COPY, never inside a statement.
"""

import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from smgjax.errors import SmgjaxError
from smgjax.metrics import operators as op
from smgjax.metrics.simplifying import frozen
from smgjax.metrics.tree import Operator, Tree
from smgjax.serving import indexing
from smgjax.serving.blends import BlendExport
from smgjax.serving.config import ExportConfig
from smgjax.serving.destination import EXPORT_FORMAT
from smgjax.serving.indexing import Retrieval, Sample
from smgjax.serving.served import Served
from smgjax.serving.spelling import expression, template

WIDEST_INDEX, WIDEST_VECTOR = 2000, 16_000

_NULL = r"\N"
_ROWS_AT_ONCE = 2**14
_ESCAPES = str.maketrans({"\\": r"\\", "\t": r"\t", "\n": r"\n", "\r": r"\r"})
_FORMS = {
    op.PLUS: "({} + {})",
    op.MINUS: "({} - {})",
    op.TIMES: "({} * {})",
    op.NEGATE: "(- {})",
    op.TANH: "tanh({})",
    op.NUMBER: "({!r})::float8",
    op.ONES: "array_fill(1::float8, ARRAY[cardinality(u)])",
}


def width_notices(width: int) -> list[str]:
    if width <= WIDEST_INDEX:
        return []
    return [
        f"pgvector indexes stop at {WIDEST_INDEX:,} dimensions and these vectors have {width:,}, "
        "so there each query reads every item."
    ]


def write_script(
    place: Path,
    served: Served,
    retrieval: Retrieval,
    sample: Sample,
    config: ExportConfig,
    plan: BlendExport | None = None,
) -> float:
    """Writes `load.sql`, and gives the agreement of its lists or of an exact search of vectors."""
    width = retrieval.separation.width(served.saved.model.items.shape[1])
    k, schema = config.k, f'"{config.schema}"'
    if served.reads_lexical:
        raise SmgjaxError(
            "The formula reads `lexical`, and pgvector has no BM25. Use --to=faiss or --to=numpy, "
            "or search with --nolexical."
        )
    if width > WIDEST_VECTOR:
        raise SmgjaxError(
            f"pgvector holds at most {WIDEST_VECTOR:,} dimensions, and these vectors have "
            f"{width:,}. Lower --dimensions, or use --to=faiss."
        )
    reranks, items = retrieval.depth is not None, len(served.saved.item_ids)
    weights = _array(served.saved.model.scorer_params.weights)
    values = {
        "schema": schema,
        "name": config.schema,
        "format": EXPORT_FORMAT,
        "width": width + _padding(width),
        "k": k,
        "depth": retrieval.depth or 0,
        "reranks": str(reranks).lower(),
        "indexed": str(width <= WIDEST_INDEX).lower(),
        "megabytes": int(np.clip(items * (4 * width + 1000) / 2**20, 64, 2048)),
        "score": to_sql(frozen(served.trained_tree), schema, weights)
        if reranks
        else "NULL::float8",
    }
    stored: dict[int, Any] = dict.fromkeys(sample.users.tolist())

    def lists() -> Iterator[str]:
        for user, items in enumerate(plan.lists()) if plan and plan.stored else ():
            if user in stored:
                stored[user] = items[items >= 0][:k]
            yield _array(items[items >= 0]) if served.saved.trained[user] else _NULL
        yield from itertools.repeat(_NULL)

    rows = {
        "@operators@": [template("operators.sql").replace("@schema@", schema) * reranks],
        "@items@": _item_rows(served, retrieval),
        "@users@": map(_row, _user_rows(served, retrieval), lists()),
        "@expected@": (
            _row(user, _array(top[top >= 0]))
            for user, top in zip(sample.users, sample.top, strict=True)
        ),
    }
    with (place / "load.sql").open("w", encoding="utf-8", newline="\n") as script:
        for line in template("load.sql").splitlines():
            filled = rows.get(line) or [re.sub(r"@(\w+)@", lambda m: str(values[m[1]]), line)]
            script.writelines(each + "\n" for each in filled)
    if plan and plan.stored:
        return indexing.agreement(served, sample, list(stored.values()))
    return indexing.recalls(served, retrieval.separation, sample, [max(retrieval.depth or 0, k)])[0]


def to_sql(tree: Tree, schema: str, weights: str) -> str:
    """An expression over `u`, `v` and `popularity`, in the functions of `operators.sql`."""

    def spell(operator: Operator, *arguments: Any) -> str:
        if operator is op.WEIGHTS:
            return f"'{weights}'::float8[]"
        if operator in _FORMS:
            return _FORMS[operator].format(*arguments)
        if operator not in op.TABLE:
            raise SmgjaxError(
                f"The operator {operator.name} cannot be written in SQL. Give it an `expand` in "
                "the built-in operators, or use --to=faiss."
            )
        return f"{schema}.{operator.name}({', '.join(arguments)})" if arguments else operator.name

    return expression(tree, spell)


def _padding(width: int) -> int:
    """One more dimension, zero in each query, gives all items one length and changes no product.

    HNSW links items by their inner products with each other. With unequal lengths the longest get
    all the links, and those are the worst items of a distance.
    """
    return int(width < WIDEST_INDEX)


def _item_rows(served: Served, retrieval: Retrieval) -> Iterator[str]:
    saved, reranks = served.saved, retrieval.depth is not None
    embeddings = indexing.finite(indexing.item_vectors(served, retrieval.separation))
    if _padding(embeddings.shape[1]):
        squares = np.einsum("ij,ij->i", embeddings, embeddings, dtype=np.float64)
        embeddings = np.c_[embeddings, np.sqrt(squares.max() - squares).astype(np.float32)]
    places = np.argsort(saved.popular) + 1
    for row, name in enumerate(saved.item_ids.tolist()):
        raw = _array(saved.model.items[row]) if reranks else _NULL
        start = row, name.translate(_ESCAPES), places[row], saved.features[row, 0]
        yield _row(*start, _array(embeddings[row], "[]"), raw)


def _user_rows(served: Served, retrieval: Retrieval) -> Iterator[str]:
    saved, reranks = served.saved, retrieval.depth is not None
    for first in range(0, len(saved.user_ids), _ROWS_AT_ONCE):
        block = np.arange(first, min(first + _ROWS_AT_ONCE, len(saved.user_ids)))
        known = block[saved.trained[block]]
        plain = indexing.finite(indexing.query_vectors(served, retrieval.separation, known))
        queries = iter(np.pad(plain, [(0, 0), (0, _padding(plain.shape[1]))]))
        for row in block.tolist():
            query = _array(next(queries), "[]") if saved.trained[row] else _NULL
            raw = _array(saved.model.users[row]) if saved.trained[row] and reranks else _NULL
            name = saved.user_ids[row].translate(_ESCAPES)
            yield _row(row, name, _array(served.hidden_from(row)), query, raw)


def _row(*cells: Any) -> str:
    return "\t".join(map(str, cells))


def _array(numbers: Any, brackets: Iterable[str] = "{}") -> str:
    """Nine digits give back every float32 exactly."""
    opening, closing = brackets
    form = "%d" if numbers.dtype.kind == "i" else "%.9g"
    return opening + ",".join([form] * len(numbers)) % tuple(numbers.tolist()) + closing
