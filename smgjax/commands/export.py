"""`smgjax export`."""

import dataclasses
import os
from typing import Any

from smgjax.commands.inputs import start_jax
from smgjax.errors import SmgjaxError
from smgjax.metrics.printing import to_text
from smgjax.serving import bundle, postgres
from smgjax.serving.config import ExportConfig, OpenConfig
from smgjax.serving.destination import file_names, staging, write_manifest
from smgjax.serving.indexing import ENOUGH, choose_retrieval, draw_sample
from smgjax.serving.results import ExportResult
from smgjax.serving.served import open_model
from smgjax.settings import distribute, to_path
from smgjax.training.config import ComputeConfig


def export(run: str | os.PathLike[str], **settings: Any) -> ExportResult:
    """Writes a run's model for NumPy, torch, FAISS or pgvector, and checks it against the model.

    Args:
        run: The folder of a `fit` or of a search.
        **settings: The flags of `smgjax export`.
    """
    config, opening = distribute(settings, ExportConfig, OpenConfig)
    bundle.require(config.to)
    start_jax(ComputeConfig())
    served = open_model(run, opening)
    if served.signal:
        raise SmgjaxError(
            f"The run's model is {served.tree}, and an export takes a formula of vectors. "
            "`smgjax recommend RUN --out=FILE.csv` writes its lists."
        )
    out = to_path(run, "RUN") / config.to if config.out is None else to_path(config.out, "--out")
    with staging(out, config.to) as place:
        sample = draw_sample(served, config)
        retrieval = choose_retrieval(served, config, sample)
        about: dict[str, Any] = {
            "to": config.to,
            "metric": served.printed,
            "serving": "index" if retrieval.depth is None else "rerank",
            "retrieved_by": to_text(retrieval.formula),
            "width": retrieval.separation.width(served.saved.model.items.shape[1]),
            "k": config.k,
            "checked": len(sample.users),
            "depth": retrieval.depth,
        }
        notices = list(served.notices)
        if config.to == "pgvector":
            share = postgres.write_script(place, served, retrieval, sample, config)
            notices += postgres.width_notices(about["width"])
        else:
            share = bundle.write_bundle(place, served, retrieval, sample, about)
        if share < ENOUGH:
            notices.append(_shortfall(config, about["serving"]))
        recalls = [dataclasses.asdict(each) for each in retrieval.recalls]
        write_manifest(place, about | {"agreement": share, "recalls": recalls})
        names = file_names(place)
    return ExportResult(
        **about,
        agreement=share,
        recalls=retrieval.recalls,
        files=names,
        notices=tuple(notices),
        out=os.fspath(out),
    )


def _shortfall(config: ExportConfig, serving: str) -> str:
    if serving == "rerank" and config.to in ("faiss", "pgvector"):
        return (
            "Retrieval misses some of the model's items. Raise --depth, or search with "
            "--servable for a formula that needs no reranking."
        )
    return "The export departs from the model: in float32, rounding decides some of this order."
