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
        seen: Users × items: every pair in the data, the test pairs included.
        repeats: Whether a seen item may be recommended.
    """

    metric: str
    model: Model
    features: NDArray[np.float32]
    user_ids: NDArray[np.str_]
    item_ids: NDArray[np.str_]
    seen: csr_array
    repeats: bool


def to_saved(metric: str, model: Model, dataset: Dataset, trained_on: csr_array) -> SavedModel:
    ids = dataset.user_ids, dataset.item_ids
    features = item_features(trained_on)
    return SavedModel(metric, model, features, *ids, dataset.all_pairs(), dataset.repeats)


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
        user_ids, item_ids = (
            np.array(texts[name], np.dtypes.StringDType()) for name in ("user_ids", "item_ids")
        )
        seen = csr_array(pairs, shape=(len(user_ids), len(item_ids)))
        model = Model(arrays["users"], arrays["items"], params)
        return SavedModel(
            texts["metric"], model, arrays["features"], user_ids, item_ids, seen, texts["repeats"]
        )
