"""The built-in signals, and the reference models that are made of them."""

import dataclasses

from scipy.sparse import csr_array

from smgjax.datasets.holdout import Holdout
from smgjax.datasets.retrieval.texts import Bm25
from smgjax.models.interactions import item_features
from smgjax.signals import ease, given, queries, wals
from smgjax.signals.contract import Cost, Signal
from smgjax.signals.graph import GRAPH, SPECTRAL
from smgjax.signals.neighbours import FOLLOWS, NEAR, NEIGHBOURS
from smgjax.signals.times import OWN, TREND


def _bm25(holdout: Holdout) -> Bm25:
    assert holdout.texts is not None
    return holdout.texts.bm25


POPULARITY = Signal(
    "popularity",
    lambda data: {"counts": item_features(data.train)[:, 0]},
    lambda arrays, histories: arrays["counts"][None],
    history="none",
    cost=lambda size: Cost(),
)

SIGNALS = {
    each.name: each
    for each in (
        *(POPULARITY, TREND, OWN, GRAPH, NEIGHBOURS, NEAR, FOLLOWS, SPECTRAL, wals.WALS, ease.EASE),
        *(given.VECTORS, given.CONTENT, given.TODAY, given.RUN),
        *(queries.DENSE, queries.LEXICAL, queries.FEEDBACK),
        *(queries.SIMILAR_QUERIES, queries.CO_RELEVANCE),
    )
}

UNSUPERVISED = ("dense", "lexical", "feedback", "run")
"""The signals on queries that read no judgement."""
GIVEN = ("vectors", "content", "today", "dense", "lexical", "run")
"""Those that stand for what the user has, and so always get a row of their own."""

_PLAIN_EASE, _PLAIN_WALS = {"b": 0, "p": 0, "top": 0}, {"factors": 64, "nu": 0, "sweeps": 15}

REFERENCES = {
    "popularity": dataclasses.replace(
        POPULARITY, fit=lambda data: {"counts": data.train.sum(axis=0)}
    ),
    "ease": dataclasses.replace(
        ease.EASE,
        fit=lambda data, regularisation: ease.fit(data, regularisation, **_PLAIN_EASE),
        settings={"regularisation": 128.0},
        cost=lambda size, **_: ease.EASE.cost(size, **_PLAIN_EASE),
    ),
    "wals": dataclasses.replace(
        wals.WALS,
        fit=lambda data, regularisation, alpha: wals.fit(
            data, l2=regularisation, alpha=alpha, **_PLAIN_WALS
        ),
        score=lambda arrays, histories: wals.embed(arrays, histories) @ arrays["items"].T,
        embed=None,
        settings={"regularisation": 64.0, "alpha": 16.0},
        cost=lambda size, **_: wals.WALS.cost(size, **_PLAIN_WALS),
    ),
    "bm25": Signal(
        "bm25",
        lambda data: {"postings": _bm25(data).postings},
        lambda arrays, words: (words @ arrays["postings"]).toarray(),
        unsuited=lambda data: "this data has no text" if data.texts is None else None,
        cost=lambda size: Cost(),
    ),
}
"""The textbook forms, which rank every item. `--baseline` names them, and a race tunes them."""


def reference_histories(signal: Signal, holdout: Holdout) -> csr_array:
    """A row for each user, which is all that a reference model reads of them."""
    return _bm25(holdout).asked if signal is REFERENCES["bm25"] else holdout.train
