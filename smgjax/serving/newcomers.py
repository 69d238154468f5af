"""Answers for what a model never saw: a query, as a text or a vector, or a user's history."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from smgjax.datasets.lines import listed, to_entry
from smgjax.datasets.retrieval import embedding
from smgjax.datasets.retrieval.vectors import load_array, to_rows, without_tensors
from smgjax.errors import SmgjaxError
from smgjax.inputs import TextModel, to_matrix, to_number
from smgjax.metrics import operators as op
from smgjax.ranking.full import Ranking
from smgjax.serving.config import RecommendConfig
from smgjax.serving.recommending import ids_in, ranked
from smgjax.serving.results import Recommendation
from smgjax.serving.served import Served
from smgjax.signals.histories import Histories

Notice = Callable[[str], None]
_LENGTHS_APART = 1.5


def answers(served: Served, config: RecommendConfig, notice: Notice) -> Iterator[Recommendation]:
    if served.saved.retrieval != bool(config.query or config.vector is not None):
        raise SmgjaxError(
            "This run is on queries and documents, and takes --query or --vector."
            if served.saved.retrieval
            else "This run is on a log, and has no queries. It may take a --history."
        )
    if served.signal and (words := served.saved.inputs.words) and served.saved.retrieval:
        if not (names := list(map(str, config.query))):
            raise SmgjaxError(f"{served.tree} reads a query's text. Give it as --query.")
        top = served.top_for_histories(words.counts(names), config.k, None)
    elif served.saved.retrieval:
        vectors, texts = _query_vectors(served, config, notice), list(map(str, config.query))
        if served.tree.reads(op.LEXICAL) and not texts:
            notice("The formula reads `lexical`, which is 0 without the text. Add --query.")
        words = served.saved.inputs.words
        top = served.top_for(
            vectors, config.k, words and words.counts(texts or [""] * len(vectors))
        )
        names = texts or [f"vector {number}" for number in range(1, len(vectors) + 1)]
    else:
        top, names = _for_history(served, config, notice), ["new user"]
    return ranked(served, names, "new", top, notice)


def _query_vectors(served: Served, config: RecommendConfig, notice: Notice) -> NDArray[np.float32]:
    inputs, known = served.saved.inputs, np.asarray(served.saved.model.users)
    inputs = dataclasses.replace(inputs, text_model=config.text_model or inputs.text_model)
    if config.query_prompt is not None:
        inputs = dataclasses.replace(inputs, query_prompt=config.query_prompt)
    if config.vector is not None:
        vectors = _given(config.vector)
    elif not inputs.towers and inputs.text_model is None:
        raise SmgjaxError(
            "This run was given vectors. Give the query's as --vector, or name the model that made "
            "them with --text_model."
        )
    else:
        using = embedding.using(inputs.text_model or "")
        with contextlib.nullcontext() if inputs.towers else using:
            vectors = inputs.of_texts(list(map(str, config.query)))
        unsettled = config.text_model and inputs.query_prompt is None and not inputs.towers
        if unsettled and not TextModel(str(config.text_model)).registers_prompts():
            notice(
                f"{config.text_model} registers no prompts. If the run's queries were encoded "
                "with one, give it as --query_prompt."
            )
    if vectors.shape[1] != known.shape[1]:
        raise SmgjaxError(
            f"The query has {vectors.shape[1]} dimensions, and the run's have {known.shape[1]}."
        )
    if config.query and len(config.query) != len(vectors):
        raise SmgjaxError(f"There are {len(config.query)} of --query, but {len(vectors)} vectors.")
    lengths, usual = (np.linalg.norm(each, axis=1) for each in (vectors, known))
    odd = (lengths > _LENGTHS_APART * usual.max()) | (_LENGTHS_APART * lengths < usual.min())
    if odd.any() and not inputs.towers:
        notice(
            f"A query's vector has length {lengths[odd][0]:.3g}, where the run's have "
            f"{usual.min():.3g} to {usual.max():.3g}. A formula that reads lengths will differ."
        )
    return vectors


def _given(vector: Any) -> NDArray[np.float32]:
    if isinstance(vector, str | os.PathLike):
        if os.fspath(vector).lower().endswith((".npy", ".npz")):
            vector = load_array(to_entry(vector, "vector"), "vector")
            vector = vector["vectors"] if isinstance(vector, dict) else vector
        else:
            vector = [
                to_number(each) for each in str(vector).strip("[] ").replace(",", " ").split()
            ]
    with contextlib.suppress(ValueError):  # Ragged rows get their message below.
        vector = np.atleast_2d(without_tensors(vector))
    if not np.isfinite(rows := to_rows(vector, "vector")).all():
        raise SmgjaxError("--vector must be finite numbers with commas between, or a .npy file.")
    return rows


def _for_history(served: Served, config: RecommendConfig, notice: Notice) -> Ranking:
    if served.of_signals and config.features:
        raise SmgjaxError(
            "This model is made of signals, which read a --history and no --features."
        )
    places = {name: place for place, name in enumerate(served.saved.item_ids.tolist())}
    history = [] if config.history is None else ids_in(config.history, places, "history")
    items = sorted({places[each] for each in history if each in places})
    if unknown := [each for each in history if each not in places]:
        if not items:
            raise SmgjaxError(f"The model knows no item of the history: {listed(unknown)}.")
        notice(f"The model does not know these items of the history: {listed(unknown)}.")
    features: dict[str, Any] = {}
    for each in config.features:
        if not isinstance(each, Mapping) and "=" not in str(each):
            raise SmgjaxError(f"--features takes NAME=VALUE, not {each!r}.")
        features |= each if isinstance(each, Mapping) else dict([str(each).split("=", 1)])
    seen = to_matrix([dict.fromkeys(items, 1)], len(places))
    hidden = None if served.saved.repeats else seen
    if served.blend:
        basket = Histories.of_baskets([[places[x] for x in history if x in places]], len(places))
        return served.top_of_blend(
            basket, csr_array(seen.shape) if hidden is None else seen, config.k
        )
    if served.signal:
        return served.top_for_histories(seen, config.k, hidden)
    try:
        vector = served.saved.inputs.of_history(items, features)
    except ValueError as error:
        raise SmgjaxError(str(error)) from None
    return served.top_for(vector, config.k, hidden=hidden)
