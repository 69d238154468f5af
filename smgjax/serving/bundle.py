"""The exports that Python reads: arrays, ids, the formula's module and a recommender."""

import importlib.util
import inspect
import json
from pathlib import Path
from typing import Any

import numpy as np

from smgjax import inputs
from smgjax.errors import SmgjaxError
from smgjax.runs import files
from smgjax.serving import source
from smgjax.serving.blends import BlendExport, shortlist_of
from smgjax.serving.destination import EXPORT_FORMAT, write_manifest
from smgjax.serving.in_memory import about_of, arrays_of, ids_of
from smgjax.serving.indexing import Retrieval, agreement, finite, item_vectors
from smgjax.serving.losses import Check, Checked, loss
from smgjax.serving.served import Served
from smgjax.serving.spelling import template


def require(to: str) -> None:
    if to in ("torch", "faiss") and importlib.util.find_spec(to) is None:
        raise SmgjaxError(f"--to={to} needs the {to} package: pip install 'smgjax[{to}]'.")


def write_bundle(
    place: Path,
    served: Served,
    retrieval: Retrieval,
    check: Check,
    about: dict[str, Any],
    plan: BlendExport | None = None,
) -> Checked:
    """Writes the files, and checks the recommender that they make."""
    saved, tree = served.saved, served.trained_tree
    weights = saved.model.scorer_params.weights
    blend = source.blend_source(plan.blend, shortlist_of(plan.model)) if plan else ""
    if about["to"] == "torch":
        module, text = "similarity.py", source.torch_source(tree, weights, blend)
    else:
        module, text = "scoring.py", source.numpy_source(tree, weights, retrieval.separation, blend)
    (place / module).write_text(text, "utf-8")
    (place / "recommender.py").write_text(template("recommender.py"), "utf-8")
    (place / "ids.json").write_text(json.dumps({"format": EXPORT_FORMAT, **ids_of(served)}))
    arrays = arrays_of(served) | (plan.arrays() if plan else {})
    if saved.retrieval or saved.inputs.towers:
        arrays |= saved.inputs.to_arrays()
        (place / "inputs.py").write_text(inspect.getsource(inputs), "utf-8")
    files.write_arrays(place / "embeddings.npz", arrays, EXPORT_FORMAT)
    exported = _imported(place / "recommender.py")
    if about["to"] == "faiss":
        vectors = finite(item_vectors(served, retrieval.separation))
        _write_index(exported.import_faiss(saved.inputs.text_model), place / "items.faiss", vectors)
    data = sorted(
        each for each in place.iterdir() if each.is_file() and each.name != "recommender.py"
    )
    checksums = {each.name: exported.checksum(each) for each in data}
    write_manifest(place, about | about_of(served) | {"module": module, "checksums": checksums})
    recommender, k = exported.Recommender(), about["k"]
    with np.errstate(all="ignore"):
        found = [recommender.top(user, k) for user in check.sample.users]
        answers = [
            recommender.recommend_for(saved.item_ids[x].tolist(), k=k) for x in check.baskets
        ]
    for_baskets = [[recommender.item_rows[item] for item in each] for each in answers]
    return Checked(
        agreement(served, check.sample, found),
        loss(check.of_users, found, k),
        None if saved.retrieval else loss(check.of_baskets, for_baskets, k),
    )


def _write_index(faiss: Any, path: Path, vectors: Any) -> None:
    index = faiss.IndexFlatIP(vectors.shape[1])
    index.add(vectors)
    faiss.serialize_index(index).tofile(path)


def _imported(path: Path) -> Any:
    spec = importlib.util.spec_from_file_location("exported_recommender", path)
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
