"""Signals for queries: by their vectors, by their words, and by what was judged for others.

`feedback` and `co_relevance` start from a first stage. It is the cosine plus `lexical` times the
BM25 score over the query's highest, and its best 100 documents get a softmax.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from smgjax.datasets.holdout import Holdout
from smgjax.kernels import sparse
from smgjax.metrics.blends import NAME
from smgjax.signals.contract import (
    MODEL_NAME,
    Arrays,
    Cost,
    Observed,
    Scores,
    Setting,
    Settings,
    Signal,
    Size,
    decades,
    each_name,
    named,
    nearest,
)
from smgjax.signals.graph import fit_graph
from smgjax.signals.histories import Queries
from smgjax.signals.linear import degree_power, scaled, unit

NEAREST = 100
"""How many documents, or judged queries, a softmax is over."""

_TEMPERATURES = decades(-3, 0, (1, 1.5, 2, 3, 5, 7))
_SHARES = (0.0, *decades(-2, 1))
_POWERS = (-0.5, -0.25, 0.0, 0.25, 0.5, 0.75, 1.0)
_USUAL_WIDTH, _SAMPLE = 384, 256


def _fit_dense(data: Observed, name: str | None) -> Arrays:
    vectors = named(data.embeddings, name)
    return {"items": vectors.items, "gains": vectors.gains}


def _postings(data: Holdout) -> csr_array:
    assert data.texts is not None
    return sparse.compact(data.texts.bm25.postings)


def _fit_first_stage(
    data: Observed, name: str | None, temperature: float, lexical: float
) -> Arrays:
    words = {"postings": _postings(data)} if lexical and data.texts is not None else {}
    return {**_fit_dense(data, name), **words, "terms": np.array([temperature, lexical])}


def _first_stage(arrays: Arrays, queries: Queries) -> csr_array:
    temperature, lexical = arrays["terms"].tolist()
    scores = unit(queries.vectors) @ arrays["items"].T * arrays["gains"]
    if "postings" in arrays:
        bm25 = sparse.product(queries.words, arrays["postings"])
        scores += lexical * bm25 / bm25.max(axis=1, keepdims=True).clip(1e-12)
    return _softmax_of_best(scores, temperature)


def _softmax_of_best(scores: Scores, temperature: float) -> csr_array:
    if not (count := min(NEAREST, scores.shape[1])):
        return csr_array(scores.shape, dtype=np.float32)
    best = np.argpartition(-scores, count - 1, axis=1)[:, :count]
    kept = np.take_along_axis(scores, best, axis=1)
    weights = np.exp(((kept - kept.max(axis=1, keepdims=True)) / temperature).clip(-40))
    weights /= weights.sum(axis=1, keepdims=True)
    parts = weights.ravel(), best.ravel(), np.arange(len(scores) + 1) * count
    return sparse.compact(csr_array(parts, scores.shape))


def _embed_feedback(arrays: Arrays, queries: Queries) -> Scores:
    weights = scaled(_first_stage(arrays, queries), columns=arrays["gains"])
    return sparse.product(weights, arrays["items"])


def _fit_co_relevance(data: Observed, beta: float, **first_stage: Any) -> Arrays:
    graph = fit_graph(data, 1, beta)
    return {
        **_fit_first_stage(data, **first_stage),
        "to_queries": scaled(graph["to_items"], rows=graph["before"]),
        "to_documents": scaled(graph["to_users"], columns=graph["after"]),
    }


def _score_co_relevance(arrays: Arrays, queries: Queries) -> Scores:
    reached = _first_stage(arrays, queries) @ arrays["to_queries"]
    return sparse.product(sparse.compact(reached), arrays["to_documents"])


def _fit_similar_queries(
    data: Observed, name: str | None, temperature: float, b: float, beta: float
) -> Arrays:
    judged = np.diff(data.train.indptr) > 0
    weighted = scaled(data.train, *(degree_power(data.train, *x) for x in ((1, -b), (0, -beta))))
    return {
        "queries": unit(named(data.embeddings, name).users[judged]),
        "to_documents": weighted[judged],
        "terms": np.array([temperature]),
    }


def _score_similar_queries(arrays: Arrays, queries: Queries) -> Scores:
    cosines = unit(queries.vectors) @ arrays["queries"].T
    weights = _softmax_of_best(cosines, float(arrays["terms"][0]))
    return sparse.product(weights, arrays["to_documents"])


def _starts(**in_spreads: float) -> Callable[[Holdout], list[Settings]]:
    """Models differ in how far their cosines spread, so a first setting is a multiple of that."""

    def starts(data: Holdout) -> list[Settings]:
        found: list[Settings] = []
        for own in each_name(data.embeddings):
            items = named(data.embeddings, own.get(NAME)).items
            sample = unit(items[:: max(1, len(items) // _SAMPLE)])
            cosines = (sample @ sample.T)[np.triu_indices(len(sample), 1)]
            spread = float(cosines.std()) if len(cosines) else 0.1
            for setting, multiple in in_spreads.items():
                if setting != "lexical" or data.texts is not None:
                    ladder = _SHARES if setting == "lexical" else _TEMPERATURES
                    own[setting] = nearest(ladder, multiple * spread)
            found.append(own)
        return found

    return starts


def _needs_vectors(data: Holdout) -> str | None:
    return None if data.by_query and data.embeddings else "it needs queries with vectors"


def _cost(size: Size, **_: Any) -> Cost:
    return Cost(100 * size.pairs, _USUAL_WIDTH * size.items)


_FIRST_STAGE = {
    NAME: MODEL_NAME,
    "temperature": Setting(0.1, _TEMPERATURES),
    "lexical": Setting(0.0, _SHARES),
}
_OF_VECTORS: Any = {"history": "query", "unsuited": _needs_vectors, "cost": _cost}

DENSE = Signal(
    "dense",
    _fit_dense,
    embed=lambda arrays, queries: queries.vectors,
    settings={NAME: MODEL_NAME},
    starts=_starts(),
    cosine=True,
    **_OF_VECTORS,
)

LEXICAL = Signal(
    "lexical",
    lambda data: {"postings": _postings(data)},
    lambda arrays, queries: sparse.product(queries.words, arrays["postings"]),
    history="query",
    unsuited=lambda data: None if data.by_query and data.texts else "it needs queries with texts",
    cost=lambda size: Cost(0, 10 * size.items),
)

FEEDBACK = Signal(
    "feedback",
    _fit_first_stage,
    embed=_embed_feedback,
    settings=_FIRST_STAGE,
    starts=_starts(temperature=0.5, lexical=2),
    cosine=True,
    **_OF_VECTORS,
)

SIMILAR_QUERIES = Signal(
    "similar_queries",
    _fit_similar_queries,
    _score_similar_queries,
    settings={
        NAME: MODEL_NAME,
        "temperature": Setting(0.07, _TEMPERATURES),
        "b": Setting(0.0, _POWERS),
        "beta": Setting(0.0, _POWERS),
    },
    starts=_starts(temperature=0.5),
    **_OF_VECTORS,
)

CO_RELEVANCE = Signal(
    "co_relevance",
    _fit_co_relevance,
    _score_co_relevance,
    settings=_FIRST_STAGE | {"beta": Setting(0.0, _POWERS)},
    starts=_starts(temperature=0.5, lexical=2),
    **_OF_VECTORS,
)
