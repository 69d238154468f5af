"""A trained formula or a signal, with all that serving needs, as `model.npz`."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from smgjax.blending.model import Blend
from smgjax.datasets.dataset import Dataset
from smgjax.datasets.holdout import Holdout
from smgjax.errors import SmgjaxError
from smgjax.inputs import Inputs
from smgjax.metrics.tracing import FormulaParams
from smgjax.models.autoencoders import Hashing
from smgjax.models.encoder import Encoder
from smgjax.models.frozen import Frozen
from smgjax.models.interactions import item_features
from smgjax.models.towers import TowerEncoder
from smgjax.ranking import cold
from smgjax.ranking.full import Model
from smgjax.runs import files
from smgjax.runs.folder import MODEL, read_config
from smgjax.signals.histories import Histories
from smgjax.training.mismatches import reads_text

_OF_SIGNAL = "signal_"


@dataclasses.dataclass(frozen=True, eq=False)
class SavedModel:
    """Its score for user i and item j is `metric` of `model.users[i]` and `model.items[j]`.

    Attributes:
        metric: The formula's text. `model.scorer_params` is what it learned.
        features: Items × scalar leaves, as the formula was trained with.
        user_ids: The users of the model's rows, and then those whom a filter left out.
        trained: For each of `user_ids`, whether the model ranks for them. The others are cold.
        seen: `user_ids` × items: every pair in the source, test pairs and filtered ones included.
            Where queries are also documents, it is each query's own document.
        popular: What cold users get: the items, from the most popular now to the least. A blend
            has its own order.
        repeats: Whether a seen item may be recommended.
        retrieval: Whether the users are queries, and the items documents.
    """

    metric: str
    model: Model
    features: NDArray[np.float32]
    user_ids: NDArray[np.str_]
    item_ids: NDArray[np.str_]
    trained: NDArray[np.bool_]
    seen: csr_array
    popular: NDArray[np.int32]
    repeats: bool
    retrieval: bool = False
    inputs: Inputs = Inputs()


def to_saved(
    metric: str,
    model: Model,
    dataset: Dataset,
    trained_on: Holdout,
    encoder: Encoder | None = None,
) -> SavedModel:
    pairs, retrieval = dataset.all_pairs(), dataset.by_query
    warm = cold.is_warm(trained_on, encoder)
    seen, repeats = pairs if dataset.unfiltered is None else dataset.unfiltered, dataset.repeats
    if dataset.selves is not None:
        seen, repeats = dataset.holdout(pairs, pairs).excluded, False
    return SavedModel(
        metric,
        model,
        item_features(trained_on.train),
        user_ids=_texts([*dataset.user_ids.tolist(), *dataset.filtered_ids]),
        item_ids=dataset.item_ids,
        trained=np.pad(warm, (0, len(dataset.filtered_ids))),
        seen=seen,
        popular=cold.for_strangers(trained_on),
        repeats=repeats,
        retrieval=retrieval,
        inputs=_inputs(model, dataset, encoder),
    )


def of_blend(saved: SavedModel, blend: Blend, dataset: Dataset) -> SavedModel:
    """A blend's cold users get what it ranks for an empty history, which follows any trend.

    A user whose vector or list it reads is not cold. A new query needs each model's encoder.
    """
    if dataset.by_query:
        models = {n: x.text_model for n, x in dataset.embeddings.items() if x.text_model}
        name, queries, documents = next(iter(models.values()), (None, None, None))
        first: Any = {"text_model": name, "query_prompt": queries, "document_prompt": documents}
        inputs = dataclasses.replace(saved.inputs, text_models=models, pool=0, **first)
        return dataclasses.replace(saved, inputs=inputs)
    items = len(saved.item_ids)
    top = blend.top(Histories.of_baskets([[]], items), csr_array((1, items)), items)
    trained = np.pad(~blend.are_strangers(blend.histories), (0, len(dataset.filtered_ids)))
    return dataclasses.replace(saved, popular=top.items[0].astype(np.int32), trained=trained)


def _inputs(model: Model, dataset: Dataset, encoder: Encoder | None) -> Inputs:
    schema = None if dataset.features is None else dataset.features.schema
    inputs = Inputs(model.towers, isinstance(encoder, Hashing), schema=schema)
    found: dict[str, Any] = {"pool": dataset.pool}
    if dataset.texts is not None:
        found |= vars(dataset.texts.bm25)
        if isinstance(encoder, TowerEncoder) and reads_text(encoder, dataset):
            found["vocabulary"] = dataset.texts.bags(encoder.terms, encoder.vocabulary)[0]
    if dataset.vectors and dataset.vectors.text_model and isinstance(encoder, Frozen):
        name, queries, documents = dataset.vectors.text_model
        found |= {"text_model": name, "query_prompt": queries, "document_prompt": documents}
    return dataclasses.replace(inputs, **found)


def write_model(run: Path, saved: SavedModel) -> None:
    users, items, (offsets, weights), _, signal = saved.model
    texts = {
        "metric": saved.metric,
        "repeats": saved.repeats,
        "retrieval": saved.retrieval,
        "user_ids": saved.user_ids.tolist(),
        "item_ids": saved.item_ids.tolist(),
    }
    arrays = {
        "texts": np.frombuffer(json.dumps(texts).encode(), np.uint8),
        **{"users": users, "items": items, "features": saved.features},
        **{"offsets": offsets, "weights": weights},
        **{"trained": saved.trained, "popular": saved.popular},
        **{"seen_starts": saved.seen.indptr, "seen_items": saved.seen.indices},
    }
    arrays |= {_OF_SIGNAL + name: array for name, array in (signal or {}).items()}
    files.write_arrays(run / MODEL, arrays | saved.inputs.to_arrays())


def has_model(run: Path) -> bool:
    """Whether the folder holds a model that can be read."""
    try:
        read_model(run)
    except SmgjaxError:
        return False
    return True


def read_model(run: Path) -> SavedModel:
    command = read_config(run).command
    if not (run / MODEL).exists():
        raise SmgjaxError(f"{run} has no model yet. Run its command again to finish it.")
    remedy = f"The `smgjax {command}` command that made it rebuilds it, if it is run again."
    arrays: dict[str, Any] = files.read_arrays(run / MODEL, remedy)
    with files.reading(run / MODEL, remedy):
        texts = json.loads(arrays["texts"].tobytes())
        params = FormulaParams(arrays["offsets"], arrays["weights"])
        pairs = (
            np.ones(len(arrays["seen_items"]), np.float32),
            arrays["seen_items"],
            arrays["seen_starts"],
        )
        user_ids, item_ids = _texts(texts["user_ids"]), _texts(texts["item_ids"])
        seen = csr_array(pairs, shape=(len(user_ids), len(item_ids)))
        names = (name for name in arrays if name.startswith(_OF_SIGNAL))
        signal = {name.removeprefix(_OF_SIGNAL): arrays[name] for name in names}
        model = Model(arrays["users"], arrays["items"], params, signal=signal or None)
        return SavedModel(
            *(texts["metric"], model, arrays["features"], user_ids, item_ids),
            *(arrays["trained"], seen, arrays["popular"], texts["repeats"]),
            *(texts["retrieval"], Inputs.from_arrays(arrays)),
        )


def _texts(ids: list[str]) -> NDArray[np.str_]:
    return np.array(ids, np.dtypes.StringDType())
