"""A trained formula with all that serving needs, as `model.npz`."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from smgjax.datasets.dataset import Dataset
from smgjax.errors import SmgjaxError
from smgjax.metrics.tracing import FormulaParams
from smgjax.models.interactions import item_features
from smgjax.ranking.full import Model
from smgjax.runs import files
from smgjax.runs.folder import MODEL, read_config


@dataclasses.dataclass(frozen=True, eq=False)
class SavedModel:
    """Its score for user i and item j is `metric` of `model.users[i]` and `model.items[j]`.

    Attributes:
        metric: The formula's text. `model.scorer_params` is what it learned.
        features: Items × scalar leaves, as the formula was trained with.
        user_ids: The users of the model's rows, and then those whom a filter left out.
        trained: For each of `user_ids`, whether training had a pair of theirs.
        seen: `user_ids` × items: every pair in the source, test pairs and filtered ones included.
        popular: The items, from the most users to the fewest.
        repeats: Whether a seen item may be recommended.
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


def to_saved(metric: str, model: Model, dataset: Dataset, trained_on: csr_array) -> SavedModel:
    pairs = dataset.all_pairs()
    counts = np.bincount(pairs.indices, minlength=pairs.shape[1])
    return SavedModel(
        metric,
        model,
        item_features(trained_on),
        user_ids=_texts([*dataset.user_ids.tolist(), *dataset.filtered_ids]),
        item_ids=dataset.item_ids,
        trained=np.pad(np.diff(trained_on.indptr) > 0, (0, len(dataset.filtered_ids))),
        seen=pairs if dataset.unfiltered is None else dataset.unfiltered,
        popular=np.argsort(-counts, kind="stable").astype(np.int32),
        repeats=dataset.repeats,
    )


def write_model(run: Path, saved: SavedModel) -> None:
    users, items, (offsets, weights) = saved.model
    texts = {
        "metric": saved.metric,
        "repeats": saved.repeats,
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
    files.write_arrays(run / MODEL, arrays)


def read_model(run: Path) -> SavedModel:
    read_config(run)
    if not (run / MODEL).exists():
        raise SmgjaxError(f"{run} has no model yet. Run its command again to finish it.")
    arrays: dict[str, Any] = files.read_arrays(run / MODEL)
    with files.reading(run / MODEL):
        texts = json.loads(arrays["texts"].tobytes())
        params = FormulaParams(arrays["offsets"], arrays["weights"])
        pairs = (
            np.ones(len(arrays["seen_items"]), np.float32),
            arrays["seen_items"],
            arrays["seen_starts"],
        )
        user_ids, item_ids = _texts(texts["user_ids"]), _texts(texts["item_ids"])
        seen = csr_array(pairs, shape=(len(user_ids), len(item_ids)))
        model = Model(arrays["users"], arrays["items"], params)
        return SavedModel(
            *(texts["metric"], model, arrays["features"], user_ids, item_ids),
            *(arrays["trained"], seen, arrays["popular"], texts["repeats"]),
        )


def _texts(ids: list[str]) -> NDArray[np.str_]:
    return np.array(ids, np.dtypes.StringDType())
