"""What a user should know about judgements, texts and pools, once they are read."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from smgjax.datasets.dataset import Dataset
from smgjax.datasets.lines import listed
from smgjax.datasets.retrieval.texts import Texts
from smgjax.inputs import words_of

_QUERIES_TRIED, _DOCUMENTS_TRIED, _LEAST_MATCHING = 200, 5, 0.2


def notices(dataset: Dataset) -> Iterator[str]:
    parts = dataset.train, dataset.validation, dataset.test
    if (twice := np.sum([np.diff(part.indptr) > 0 for part in parts], axis=0) > 1).any():
        yield (
            f"Queries that are in more than one of the given parts: {twice.sum():,}, such as "
            f"{str(dataset.user_ids[twice.argmax()])!r}. A model may be scored on what it has "
            "learned. --split=random splits the queries anew."
        )
    if dataset.selves is not None:
        own = dataset.user_ids[np.diff(dataset.selves.indptr) > 0]
        yield (
            f"Queries that are also documents, with the same id and content: {len(own):,} "
            f"({listed(own)}). None is ranked for itself."
        )
    if dataset.texts is None:
        yield "There is no text, so BM25, `lexical` and the linear mix are left out."
    elif (share := _share_matching(dataset.texts, dataset.all_pairs())) < _LEAST_MATCHING:
        yield (
            f"Only {share:.0%} of the queries share a word with a relevant document, so BM25 and "
            "`lexical` have little to go on. Check the languages, the ids and --document_fields."
        )
    if len(names := list(dataset.embeddings)) > 1:
        yield f"The embedding models are {', '.join(names)}. Bare u and v are the first one's."
    if dataset.candidates is not None and dataset.candidates.given is not None:
        yield f"Formulas rerank --pool_run, of up to {dataset.pool:,} documents a query."
    elif dataset.pool:
        sources = ["cosine"] * (dataset.vectors is not None) + ["BM25"] * bool(dataset.texts)
        pool = f"the top {dataset.pool:,} by {' and by '.join(sources)}"
        yield f"Formulas rerank {pool}, unless they are blends."


def _share_matching(texts: Texts, relevant: csr_array) -> float:
    """On a sample, so that the collection need not be indexed."""

    def words(text: str) -> set[str]:
        return set(words_of(text, texts.any_script))

    def matches(query: int) -> bool:
        asked, own = words(texts.queries[query]), relevant[[query]].indices[:_DOCUMENTS_TRIED]
        return any(asked & words(texts.documents[each]) for each in own)

    count = len(texts.queries)
    return float(np.mean([matches(each) for each in range(0, count, -(-count // _QUERIES_TRIED))]))
