"""The signals by name."""

from smgjax.datasets.holdout import Holdout
from smgjax.datasets.retrieval.texts import Bm25
from smgjax.signals.contract import Signal, packed, unpacked
from smgjax.signals.ease import EASE
from smgjax.signals.wals import WALS


def _bm25(holdout: Holdout) -> Bm25:
    assert holdout.texts is not None
    return holdout.texts.bm25


POPULARITY = Signal(
    fit=lambda holdout, tick: {"users": holdout.train.sum(axis=0)},
    score=lambda arrays, histories: arrays["users"][None],
)

BM25 = Signal(
    fit=lambda holdout, tick: packed("postings", _bm25(holdout).postings),
    score=lambda arrays, words: (words @ unpacked("postings", arrays)).toarray(),
    histories=lambda holdout: _bm25(holdout).asked,
    unsuited=lambda holdout: "this data has no text" if holdout.texts is None else None,
)

SIGNALS = {"popularity": POPULARITY, "ease": EASE, "wals": WALS, "bm25": BM25}
