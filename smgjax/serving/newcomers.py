"""The flags of `recommend` that ask about what a model never saw: a basket, an item or a query."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from smgjax.datasets.given.vectors import load_array, to_rows, without_tensors
from smgjax.datasets.lines import listed, to_entry
from smgjax.datasets.retrieval import embedding
from smgjax.errors import SmgjaxError
from smgjax.inputs import TextModel, to_number
from smgjax.metrics import operators as op
from smgjax.serving import source
from smgjax.serving.blends import as_blend
from smgjax.serving.config import RecommendConfig
from smgjax.serving.ids import ids_in
from smgjax.serving.loaded import Recommender
from smgjax.serving.results import Recommendation
from smgjax.serving.served import Served
from smgjax.signals.histories import VECTORS

Notice = Callable[[str], None]
Floats = NDArray[np.float32]
_LENGTHS_APART = 1.5


def answers(
    served: Served, config: RecommendConfig, allowed: NDArray[np.bool_] | None, notice: Notice
) -> Iterator[Recommendation]:
    retrieval, asks = served.saved.retrieval, bool(config.query) or config.vector is not None
    if config.similar_to is None and retrieval != asks:
        raise SmgjaxError(
            "This run is on queries and documents, and takes --query or --vector."
            if retrieval
            else "This run is on a log, and has no queries. It may take a --history."
        )
    model, ids = Recommender(served), served.saved.item_ids  # type: ignore[arg-type]
    only, known = None if allowed is None else ids[allowed].tolist(), set(ids.tolist())
    if asks:
        yield from _for_queries(model, served, config, only, notice)
        return
    if config.similar_to is not None:
        found = [
            model.similar(x, config.k, only=only)
            for x in ids_in(config.similar_to, known, "similar_to")
        ]
    else:
        history = [] if config.history is None else ids_in(config.history, known, "history")
        ages = None if config.ages is None else _numbers(config.ages)
        found = [model.recommend_for(history, _features(config), config.k, ages=ages, only=only)]
    if unknown := [item for each in found for item in each.skipped]:
        whose = "the history" if config.similar_to is None else "--similar_to"
        notice(f"The model does not know these items of {whose}: {listed(unknown)}.")
    if any(each.source == "popular" for each in found):
        notice("With no item that the model knows, the answer is what is popular.")
    yield from found


def _features(config: RecommendConfig) -> dict[str, Any]:
    features: dict[str, Any] = {}
    for each in config.features:
        if not isinstance(each, Mapping) and "=" not in str(each):
            raise SmgjaxError(f"--features takes NAME=VALUE, not {each!r}.")
        features |= each if isinstance(each, Mapping) else dict([str(each).split("=", 1)])
    return features


def _for_queries(
    model: Recommender, served: Served, config: RecommendConfig, only: Any, notice: Notice
) -> Iterator[Recommendation]:
    texts, given = list(map(str, config.query)), _by_model(config.vector)
    known = _known_vectors(served)
    if None in given and known:
        given[next(iter(known))] = given.pop(None)
    if strange := given.keys() - {*known, None}:
        raise SmgjaxError(f"The formula reads no model {listed(strange)}, but {listed(known)}.")
    if not (known or texts):
        raise SmgjaxError(f"{served.printed} reads a query's text. Give it as --query.")
    vectors = {
        name: given[name] if name in given else _encoded(served, name, texts, config, notice)
        for name in known
    }
    count = len(texts) or len(next(iter(vectors.values())))
    for name, rows in vectors.items():
        if len(rows) != count:
            raise SmgjaxError(f"There are {count} of --query, but {len(rows)} vectors.")
        if not served.saved.inputs.towers and rows.shape[1] == known[name].shape[1]:
            _check_lengths(rows, known[name], notice)
    if served.tree.reads(op.LEXICAL) and not texts:
        notice("The formula reads `lexical`, which is 0 without the text. Add --query.")
    if served.tree.reads(op.signal("run")):
        notice("The formula reads a run, which is 0 here. `smgjax.Recommender.search` takes one.")
    for number in range(count):
        own: Any = {name: rows[number] for name, rows in vectors.items()}
        own, among = own if served.of_signals else own[""], only
        if served.radius is not None:
            near = set(served.saved.item_ids[served.buckets.within(own, served.radius)].tolist())
            among = near if only is None else near.intersection(only)
        found = model.search(texts[number] if texts else None, own, config.k, only=among)
        yield found if texts else dataclasses.replace(found, user=f"vector {number + 1}")


def _known_vectors(served: Served) -> dict[str, Floats]:
    """The run's own queries' vectors, for each model that its formula reads."""
    if not served.of_signals:
        return {"": np.asarray(served.saved.model.users)}
    blend = as_blend(served)
    keys = (each.key for each in source.signals_of(blend) if each.key.startswith(VECTORS))
    return {key.removeprefix(VECTORS): blend.histories.given[key] for key in keys}


def _encoded(
    served: Served, name: str, texts: list[str], config: RecommendConfig, notice: Notice
) -> Floats:
    inputs = served.saved.inputs
    if inputs.towers:
        return inputs.of_texts(texts)
    own = inputs.text_models.get(name) if name else (inputs.text_model, inputs.query_prompt)
    model, prompt, *_ = own or (None, None)
    if config.text_model and (model is None or len(inputs.text_models) < 2):
        model = config.text_model
    if model is None or not texts:
        whose = f" from {name}, as --vector={name}=…" if len(_known_vectors(served)) > 1 else ""
        raise SmgjaxError(
            f"This run was given vectors. Give the query's{whose or ' as --vector'}, or name the "
            "model that made them with --text_model."
        )
    encoder = TextModel(model, prompt if config.query_prompt is None else config.query_prompt)
    with embedding.using(model):
        vectors = encoder.embed(texts, queries=True)
    if config.text_model and encoder.query_prompt is None and not encoder.registers_prompts():
        notice(
            f"{model} registers no prompts. If the run's queries were encoded with one, give it "
            "as --query_prompt."
        )
    return vectors


def _check_lengths(vectors: Floats, known: Floats, notice: Notice) -> None:
    lengths, usual = (np.linalg.norm(each, axis=1) for each in (vectors, known))
    odd = (lengths > _LENGTHS_APART * usual.max()) | (_LENGTHS_APART * lengths < usual.min())
    if odd.any():
        notice(
            f"A query's vector has length {lengths[odd][0]:.3g}, where the run's have "
            f"{usual.min():.3g} to {usual.max():.3g}. A formula that reads lengths will differ."
        )


def _by_model(given: Any) -> dict[str | None, Floats]:
    """The rows of each `--vector`, under its model's name, or under None."""
    if given is None or isinstance(given, Mapping):
        return {name: _rows(each) for name, each in (given or {}).items()}
    several = isinstance(given, list) and all(isinstance(each, str) for each in given)
    found: dict[str | None, Floats] = {}
    for each in given if several else [given]:
        name, _, rest = each.partition("=") if isinstance(each, str) else ("", "", "")
        is_named = bool(rest) and name.isidentifier() and not os.path.exists(each)  # noqa: PTH110
        if (key := name if is_named else None) in found:
            raise SmgjaxError("Write each of several --vector as MODEL=VECTOR, a model once.")
        found[key] = _rows(rest if is_named else each)
    return found


def _rows(vector: Any) -> Floats:
    if isinstance(vector, str | os.PathLike):
        if os.fspath(vector).lower().endswith((".npy", ".npz")):
            vector = load_array(to_entry(vector, "vector"), "vector")
            vector = vector["vectors"] if isinstance(vector, dict) else vector
        else:
            vector = _numbers(str(vector))
    with contextlib.suppress(ValueError):  # Ragged rows get their message below.
        vector = np.atleast_2d(without_tensors(vector))
    if not np.isfinite(rows := to_rows(vector, "vector")).all():
        raise SmgjaxError("--vector must be finite numbers with commas between, or a .npy file.")
    return rows


def _numbers(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    return [to_number(each) for each in given.strip("[] ").replace(",", " ").split()]
