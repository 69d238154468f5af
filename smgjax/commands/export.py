"""`smgjax export`."""

import dataclasses
import os
from typing import Any

from smgjax.commands.inputs import start_jax
from smgjax.metrics.blends import METRIC, with_settings
from smgjax.metrics.printing import to_text
from smgjax.serving import bundle, postgres
from smgjax.serving.blends import BlendExport, own_code, plan_export
from smgjax.serving.config import ExportConfig, OpenConfig
from smgjax.serving.destination import file_names, staging, write_manifest
from smgjax.serving.indexing import ENOUGH, choose_retrieval, draw_sample, recall_by_depth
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
    model = open_model(run, opening)
    out = to_path(run, "RUN") / config.to if config.out is None else to_path(config.out, "--out")
    with staging(out, config.to) as place:
        served, plan = plan_export(model, config) if model.of_signals else (model, None)
        sample = draw_sample(model, config)
        retrieval = choose_retrieval(served, config, sample, model)
        about: dict[str, Any] = {
            "to": config.to,
            "metric": model.printed,
            "serving": "index" if retrieval.depth is None else "rerank",
            "retrieved_by": to_text(retrieval.formula),
            "width": retrieval.separation.width(served.saved.model.items.shape[1]),
            "k": config.k,
            "checked": len(sample.users),
            "depth": retrieval.depth,
        }
        notices, recalls = list(model.notices), retrieval.recalls
        if plan:
            about["retrieved_by"] = to_text(
                with_settings(plan.source.tree, {METRIC: retrieval.formula})
            )
            about["signals"] = tuple(map(to_text, plan.blend.fitted))
            notices += _blend_notices(plan, config)
        if plan and not plan.indexed:
            about |= {"serving": "rerank", "depth": plan.stored}
            recalls = recall_by_depth(served, retrieval.separation, config, sample)
        if config.to == "pgvector":
            share = postgres.write_script(place, served, retrieval, sample, config, plan)
            notices += postgres.width_notices(about["width"])
        else:
            share = bundle.write_bundle(place, served, retrieval, sample, about, plan)
        if share < ENOUGH:
            notices.append(_shortfall(config, reranks=not plan and retrieval.depth is not None))
        measured = [dataclasses.asdict(each) for each in recalls]
        write_manifest(place, about | {"agreement": share, "recalls": measured})
        names = file_names(place)
    return ExportResult(
        **about,
        agreement=share,
        recalls=recalls,
        files=names,
        notices=tuple(notices),
        out=os.fspath(out),
    )


def _blend_notices(plan: BlendExport, config: ExportConfig) -> list[str]:
    notices = []
    if not plan.portable and config.to != "pgvector":
        own = ", ".join(own_code(plan.blend.tree))
        notices.append(f"An export does not have the code of your {own}, so it reads no history.")
    if plan.stored and plan.stored < plan.blend.histories.width:
        notices.append(
            f"Each known user's best {plan.stored:,} items are stored, and popular ones follow "
            "them. --depth stores more."
        )
    elif plan.stored:
        notices.append("Each known user's whole list is stored.")
    return notices


def _shortfall(config: ExportConfig, *, reranks: bool) -> str:
    if reranks and config.to in ("faiss", "pgvector"):
        return (
            "Retrieval misses some of the model's items. Raise --depth, or search with "
            "--servable for a formula that needs no reranking."
        )
    return "The export departs from the model: in float32, rounding decides some of this order."
