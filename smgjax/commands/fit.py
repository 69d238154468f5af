"""`smgjax fit`."""

import contextlib
import dataclasses
import os
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np

from smgjax.commands.inheritance import inherited, is_run
from smgjax.commands.progress import Progress
from smgjax.commands.trees import trees_as_text
from smgjax.commands.workbench import (
    Workbench,
    default_out,
    open_data,
    open_workbench,
    run_config,
    start_jax,
    suited,
)
from smgjax.datasets.config import DataConfig
from smgjax.datasets.dataset import Dataset
from smgjax.errors import SmgjaxError
from smgjax.metrics import language
from smgjax.metrics.handmade import COSINE
from smgjax.metrics.printing import abridged, to_text
from smgjax.metrics.scaling import DOT
from smgjax.metrics.simplifying import simplify_for_ranking
from smgjax.metrics.tree import Depends, Tree
from smgjax.runs import files, folder
from smgjax.runs.folder import RunConfig
from smgjax.runs.model import has_model, to_saved, write_model
from smgjax.serving.config import FitConfig
from smgjax.serving.results import FitResult
from smgjax.serving.served import changed_operators, parse_saved
from smgjax.settings import distribute, to_path
from smgjax.training import hosts
from smgjax.training.components import with_components
from smgjax.training.config import ComputeConfig, TrainingConfig
from smgjax.training.jobs import Job, Outcome, fit_all
from smgjax.training.setup import Setup, set_up
from smgjax.verdict.collapse import own_pairs

_CONFIGS = FitConfig, DataConfig, TrainingConfig, ComputeConfig


def fit(source: Any = None, /, **settings: Any) -> FitResult:
    """Trains one formula on every row, into a folder that `recommend` and `export` take.

    Args:
        source: A run folder, whose choice is trained with the run's settings unless others are
            given. Anything else is taken as `data`.
        **settings: The flags of `smgjax fit`. `data` may be a frame or a SciPy matrix too,
            and `metric` a tree.
    """
    began = time.monotonic()
    recorded: list[Any] = []
    settings = {name: value for name, value in settings.items() if value is not None}
    settings = trees_as_text(settings, "metric")
    if source is not None and ("data" in settings or is_run(source)):
        distribute(settings, *_CONFIGS)
        settings, recorded = inherited(to_path(source, "RUN"), settings)
    elif source is not None:
        settings["data"] = source
    config, reading, training, compute = distribute(settings, *_CONFIGS)
    if (training.seeds or 1) > 1:
        raise SmgjaxError("`fit` trains one model, so it takes --seed and not --seeds.")
    start_jax(compute)
    training = with_components(dataclasses.replace(training, recipe=training.recipe or "fast"))
    progress = Progress(compute.progress and hosts.is_leader(), warns=hosts.is_leader())
    tree = None if config.metric is None else _formula(config.metric, recorded, training, progress)
    data = "demo" if config.data is None else config.data
    dataset = open_data(data, reading, progress)
    training = suited(training, settings, dataset)
    tree = tree or (COSINE if dataset.by_query else DOT)
    setup = set_up(dataset.development(), training, compute, language.covering([tree]))
    asked = {"metric": to_text(tree), "fixed_epochs": config.fixed_epochs} | vars(training)
    wanted = run_config("fit", data, dataset, reading, asked)
    out = default_out(wanted, "fit") if config.out is None else to_path(config.out, "--out")
    with open_workbench(_renewal(out, wanted, config), out, compute, progress, began) as bench:
        if bench.saved is not None and 2 * wanted.data["pairs"] < bench.saved.data["pairs"]:
            progress.notice(
                f"This data has {wanted.data['pairs']:,} pairs, where the model that it replaces "
                f"had {bench.saved.data['pairs']:,}."
            )
        progress.say(f"Running on {setup.route.describe()}.")
        chosen = None if config.fixed_epochs else _validate(bench, setup, dataset, tree, training)
        epochs = chosen.epochs if chosen else config.fixed_epochs
        job = Job(setup.candidate(tree), training.seed, epochs, keep=frozenset({"model"}))
        outcome = _train(bench, setup, dataset, job)
        if outcome.collapsed:
            _report_collapse(bench, job, out)
        used: dict[str, Any] = job.candidate.describe() | {"epochs": epochs}
        result = FitResult(
            *(used.pop("metric"), outcome.learned, used, chosen.measures if chosen else None),
            *(dataset.name, dataset.synthetic),
            **{name: wanted.data[name] for name in ("users", "items", "pairs")},
            seconds=time.monotonic() - began,
            route=setup.route,
            replaced=(out / folder.MODEL).exists(),
            notices=tuple(progress.notices),
            out=os.fspath(out),
            collapsed=outcome.collapsed,
        )
        if bench.folder is not None and outcome.model is not None:
            # A model with no config beside it would make the folder a stranger's.
            if bench.saved is None:
                folder.write_config(out, wanted)
            saving = result.metric, outcome.model, dataset, dataset.all_pairs(), setup.encoder
            write_model(out, to_saved(*saving))
            folder.write_config(out, wanted)
            files.write_json(out / folder.RESULT, result.to_dict())
        return result


def _formula(text: str, recorded: list[Any], training: TrainingConfig, progress: Progress) -> Tree:
    tree = parse_saved(text, recorded, training.operators)
    if Depends.ITEM not in simplify_for_ranking(tree).depends:
        raise SmgjaxError(f"{to_text(tree)} gives every item the same score, so it cannot rank.")
    for name in changed_operators(tree, recorded) if recorded else ():
        progress.notice(f"The operator {name} is not as it was in the run that this fit follows.")
    return tree


def _renewal(out: Path, wanted: RunConfig, config: FitConfig) -> RunConfig:
    """What to claim the folder with, so that an earlier fit may differ in its data."""
    earlier = folder.read_config(out) if is_run(out) else None
    if earlier is None or earlier.command != "fit":
        return wanted
    if config.replace:
        return earlier
    changed = folder.changed(earlier.settings, wanted.settings)
    if wanted.data["synthetic"] and not earlier.data["synthetic"]:
        changed.append(f"its --data is {earlier.source}, not {wanted.source}")
    if changed:
        raise SmgjaxError(
            f"{out} holds another fit: {'; '.join(changed)}. Nothing was changed. Add --replace, "
            "or choose another --out."
        )
    return earlier


def _validate(
    bench: Workbench, setup: Setup, dataset: Dataset, tree: Tree, training: TrainingConfig
) -> Outcome:
    if not dataset.validation.nnz:
        raise SmgjaxError("There are too few pairs to choose the epochs by. Give --fixed_epochs.")
    bench.check_validation(setup, dataset.development())
    job = setup.full_job(setup.candidate(tree), training.seed)
    with bench.progress.stage("Choosing the epochs"):
        (outcome,) = fit_all(bench.fit(setup, dataset.development(), 1), [job])
    if outcome.status != "ok":
        raise _diverged(job)
    return outcome


def _train(bench: Workbench, setup: Setup, dataset: Dataset, job: Job) -> Outcome:
    """Nothing is held out. A few users are ranked, only to see that the training is sound."""
    everything = own_pairs(dataset.everything())
    with bench.progress.stage("Training on every row"):
        (outcome,) = fit_all(bench.fit(setup, everything, 1), [job])
    arrays = jax.tree.leaves(outcome.model)
    if outcome.status != "ok" or not all(np.isfinite(each).all() for each in arrays):
        raise _diverged(job)
    return outcome


def _report_collapse(bench: Workbench, job: Job, out: Path) -> None:
    """A notice or, where the model would replace a sound one, a refusal."""
    cause = (
        f"The training of {abridged(job.candidate.name)} collapsed: it ranks users' own training "
        "items little better than chance."
    )
    advice = "Another --seed, a lower --l2 or more epochs may help."
    if hosts.from_leader(bench.folder is not None and _holds_sound_model(out)):
        raise SmgjaxError(f"{cause} The model in {out} was left as it is. {advice}")
    bench.progress.notice(f"{cause} Do not serve this model. {advice}")


def _holds_sound_model(out: Path) -> bool:
    with contextlib.suppress(SmgjaxError):
        if FitResult.read(out).collapsed:
            return False
    return has_model(out)


def _diverged(job: Job) -> SmgjaxError:
    return SmgjaxError(
        f"{job.candidate.name} diverged, and no model was written. A lower --rate may help."
    )
