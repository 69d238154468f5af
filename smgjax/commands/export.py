"""`smgjax export`."""

import dataclasses
import os
from typing import Any

from smgjax.commands.inputs import start_jax
from smgjax.metrics.blends import METRIC, with_settings
from smgjax.metrics.printing import to_text
from smgjax.serving import bundle
from smgjax.serving.blends import BlendExport, as_blend, plan_export
from smgjax.serving.config import ExportConfig, OpenConfig
from smgjax.serving.destination import file_names, staging, write_manifest
from smgjax.serving.indexing import ENOUGH, choose_retrieval, draw_sample, recall_by_depth
from smgjax.serving.losses import prepare_check
from smgjax.serving.results import ExportResult
from smgjax.serving.served import open_model
from smgjax.serving.sql import script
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
            about["signals"] = tuple(map(to_text, as_blend(model).fitted))
            notices += _blend_notices(plan)
        if plan and not plan.indexed:
            about |= {"serving": "rerank", "depth": plan.stored}
            recalls = recall_by_depth(served, retrieval.separation, config, sample)
        check = prepare_check(model, sample, config.k)
        if config.to == "pgvector":
            checked = script.write_script(place, served, retrieval, check, config, plan)
            notices += script.width_notices(about["width"])
            notices += script.query_notices(retrieval.separation)
        else:
            checked = bundle.write_bundle(place, served, retrieval, check, about, plan)
        if checked.agreement < ENOUGH:
            notices.append(_shortfall(config, reranks=not plan and retrieval.depth is not None))
        measured = [dataclasses.asdict(each) for each in recalls]
        write_manifest(place, about | checked._asdict() | {"recalls": measured})
        names = file_names(place)
        size = sum((place / each).stat().st_size for each in names)
    return ExportResult(
        **about,
        **checked._asdict(),
        megabytes=size / 1e6,
        recalls=recalls,
        files=names,
        notices=tuple(notices),
        out=os.fspath(out),
    )


def _blend_notices(plan: BlendExport) -> list[str]:
    notices = []
    if plan.approximated:
        notices.append(
            f"This export cannot compute {', '.join(plan.approximated)}. For what has no stored "
            "list, tables of each item's own scores stand in, or the term is left out."
        )
    if plan.stored and plan.stored < plan.blend.histories.width:
        notices.append(
            f"Each known user's best {plan.stored:,} items are stored. Any more come from "
            "their history, as for a basket. --depth stores more."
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
