"""One psql script that loads a model, indexes it, defines the requests and checks them."""

import dataclasses
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from smgjax.blending.shortlists import LENGTH
from smgjax.errors import SmgjaxError
from smgjax.kernels import sparse
from smgjax.metrics.separation import Separation
from smgjax.metrics.simplifying import frozen
from smgjax.ranking.full import tie_order
from smgjax.serving import indexing, losses
from smgjax.serving.blends import BlendExport
from smgjax.serving.config import ExportConfig
from smgjax.serving.in_memory import about_of, fold_in
from smgjax.serving.indexing import Retrieval
from smgjax.serving.losses import Check, Checked
from smgjax.serving.served import Served
from smgjax.serving.spelling import template
from smgjax.serving.sql import copying, signals
from smgjax.serving.sql.formulas import query_sql, to_sql
from smgjax.serving.stand_ins import own_code

SCHEMA_FORMAT = 2
"""That of the tables. The script takes a schema of format 1 over, with its views and grants."""

WIDEST_INDEX, WIDEST_VECTOR = 2000, 16_000

_ROWS_AT_ONCE = 2**12


def width_notices(width: int) -> list[str]:
    if width <= WIDEST_INDEX:
        return []
    return [
        f"pgvector indexes stop at {WIDEST_INDEX:,} dimensions and these vectors have {width:,}, "
        "so there each query reads every item."
    ]


def query_notices(separation: Separation) -> list[str]:
    if not (names := [name for part in separation.query for name in own_code(part)]):
        return []
    return [
        f"SQL cannot compute {', '.join(dict.fromkeys(names))}. So a basket's query is "
        "approximated, and `search` takes the query that `smgjax explain` gives, in place of the "
        "raw vector."
    ]


def write_script(
    place: Path,
    served: Served,
    retrieval: Retrieval,
    check: Check,
    config: ExportConfig,
    plan: BlendExport | None = None,
) -> Checked:
    """Writes `load.sql`. The check takes an exact search in the place of the server's index."""
    width = retrieval.separation.width(served.saved.model.items.shape[1])
    if width > WIDEST_VECTOR:
        raise SmgjaxError(
            f"pgvector holds at most {WIDEST_VECTOR:,} dimensions, and these vectors have "
            f"{width:,}. Lower --dimensions, or use --to=faiss."
        )
    script, words = _Script(served, retrieval, config, plan, width), served.saved.inputs.words
    values = {
        "schema": script.schema,
        "name": config.schema,
        "format": SCHEMA_FORMAT,
        "width": width + _padding(width),
        "k": config.k,
        "indexed": str(width <= WIDEST_INDEX).lower(),
        "megabytes": int(np.clip(len(script.numbers) * (4 * width + 1000) / 2**20, 64, 2048)),
        "stemmer": "" if words is None or words.language == "none" else words.language,
    }
    rows = script.rows() | {"@expected@": script.expected(check)}

    def lines(name: str) -> Iterator[str]:
        for line in template(name).splitlines():
            if line.endswith(".sql@"):
                yield from lines(line.strip("@"))
            elif line in rows:
                yield from rows[line]
            else:
                yield re.sub(r"@(\w+)@", lambda found: str(values[found[1]]), line)

    with (place / "load.sql").open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(line + "\n" for line in lines("load.sql"))
    return script.checked(check)


def _padding(width: int) -> int:
    """One more dimension, zero in each query, gives all items one length and changes no product.

    HNSW links items by their inner products with each other. With unequal lengths the longest get
    all the links, and those are the worst items of a distance.
    """
    return int(width < WIDEST_INDEX)


@dataclasses.dataclass(eq=False)
class _Script:
    served: Served
    retrieval: Retrieval
    config: ExportConfig
    plan: BlendExport | None
    width: int

    def __post_init__(self) -> None:
        plan, count = self.plan, len(self.served.saved.item_ids)
        self.schema = f'"{self.config.schema}"'
        self.numbers = np.argsort(plan.blend.popular.order if plan else tie_order(count))
        self.reranks = self.retrieval.depth is not None and not plan
        # A known query's words are not kept, and SQL has no code of the user's.
        lacks = self.served.reads_lexical or (self.reranks and own_code(self.served.tree))
        self.stored = plan.stored if plan else min(max(LENGTH, self.config.k), count) * bool(lacks)
        self.for_new = self.served, self.retrieval.separation
        if not plan and query_notices(self.retrieval.separation):
            self.for_new = indexing.as_inner_product(*self.for_new)

    def rows(self) -> dict[str, Iterable[str]]:
        served, plan, matrices = self.served, self.plan, signals.Matrices(self.numbers)
        items, words = np.asarray(served.saved.model.items), served.saved.inputs.words
        weights = copying.array(served.saved.model.scorer_params.weights)
        model: dict[str, Any] = about_of(served) | {"items": len(items)}
        model["depth"] = self.retrieval.depth or 0
        if plan:
            own, described = signals.of_blend(plan.blend, matrices, self.schema)
            model |= described
        else:
            new, separation = self.for_new
            read = items if new is served else np.asarray(new.saved.model.items)
            own = [] if new.saved.retrieval else signals.of_fold_in(read, fold_in(new), matrices)
            model["query"] = query_sql(separation.query, self.schema, weights, _padding(self.width))
            model["widths"] = [read.shape[1]]
        if self.reranks and not own_code(served.tree):
            model["score"] = to_sql(frozen(served.trained_tree), self.schema, weights)
        if served.reads_lexical:
            model["postings"] = matrices.add(served.saved.inputs.postings, "columns")
        if not model.pop("relates", False):
            model["similar"] = matrices.add(items)
        if words is not None:
            model["words"] = signals.word_rules(words, self.schema)
        return {
            "@model@": [copying.text(json.dumps(model, ensure_ascii=False))],
            "@items@": self._items(),
            "@users@": self._users(),
            "@signals@": own,
            "@vectors@": matrices.vectors(),
            "@sparse_rows@": matrices.sparse_rows(),
            "@words@": signals.word_rows(words) if words else (),
        }

    def expected(self, check: Check) -> Iterator[str]:
        requests: list[Any] = [(user, None) for user in check.sample.users]
        requests += [(None, self._numbered(each)) for each in check.baskets]
        for request, truth in zip(requests, [*check.of_users, *check.of_baskets], strict=True):
            yield copying.row(*request, self._numbered(truth.items), copying.array(truth.gains))

    def checked(self, check: Check) -> Checked:
        served, plan, k, sample = self.served, self.plan, self.config.k, check.sample
        model, separation = plan.model if plan else served, self.retrieval.separation
        reranked = self.reranks and not own_code(served.tree)
        depth = max(self.retrieval.depth or 0, k) if reranked else k
        if self.stored:
            found = [each[each >= 0][:k] for each in model.top(sample.users, self.stored).items]
        else:
            found = indexing.retrieved(served, separation, sample.users, depth)
        share = indexing.agreement(served, sample, found)
        loss = losses.loss(check.of_users, found, k, reranked=reranked)
        if served.saved.retrieval or not check.baskets:
            return Checked(share, loss, None)
        if plan:
            found = list(losses.rank_baskets(model, check.baskets, k, plan.blend).items)
        else:
            new, separation = self.for_new
            visitors = losses.with_baskets_as_users(new, check.baskets)
            found = indexing.retrieved(visitors, separation, np.arange(len(check.baskets)), depth)
        return Checked(share, loss, losses.loss(check.of_baskets, found, k, reranked=reranked))

    def _items(self) -> Iterator[str]:
        saved = self.served.saved
        embeddings = indexing.finite(indexing.item_vectors(self.served, self.retrieval.separation))
        if _padding(embeddings.shape[1]):
            squares = np.einsum("ij,ij->i", embeddings, embeddings, dtype=np.float64)
            embeddings = np.c_[embeddings, np.sqrt(squares.max() - squares).astype(np.float32)]
        ranks = np.argsort(saved.popular) + 1
        for row, name in enumerate(saved.item_ids.tolist()):
            raw = copying.array(saved.model.items[row]) if self.reranks else None
            start = self.numbers[row], copying.text(name), ranks[row], saved.features[row, 0]
            yield copying.row(*start, copying.array(embeddings[row], "[]"), raw)

    def _users(self) -> Iterator[str]:
        served, saved = self.served, self.served.saved
        for block in sparse.runs(len(saved.user_ids), _ROWS_AT_ONCE):
            known = block.start + np.flatnonzero(saved.trained[block])
            plain = indexing.finite(
                indexing.query_vectors(served, self.retrieval.separation, known)
            )
            queries = np.pad(plain, [(0, 0), (0, _padding(plain.shape[1]))])
            model = self.plan.model if self.plan else served
            lists = model.top(known, self.stored).items if self.stored else [None] * len(known)
            own = dict(zip(known.tolist(), zip(queries, lists, strict=True), strict=True))
            for row in range(block.start, block.stop):
                cells = self._of_known(row, *own[row]) if row in own else [None] * 4
                seen = self._numbered(served.hidden_from(row))
                yield copying.row(row, copying.text(saved.user_ids[row]), seen, *cells)

    def _of_known(self, row: int, query: Any, best: Any) -> list[str | None]:
        """Their `query`, `u`, `list` and `history`."""
        history, raw = None, self.served.saved.model.users[row]
        if self.plan:
            rows = self.plan.blend.histories
            own = slice(*rows.starts[row : row + 2])
            history = self._numbered(rows.items[own][np.argsort(-rows.later[own], kind="stable")])
            best = np.zeros(0, int) if best is None and not raw.any() else best
        return [
            copying.array(query, "[]"),
            copying.array(raw) if self.reranks else None,
            None if best is None else self._numbered(best[best >= 0]),
            history,
        ]

    def _numbered(self, items: NDArray[np.integer] | list[int]) -> str:
        return copying.array(self.numbers[np.asarray(items, np.intp)])
