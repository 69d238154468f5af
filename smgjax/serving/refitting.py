"""Training one metric on every row, into a folder that can be served."""

import contextlib
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np

from smgjax.blending.jobs import to_blend
from smgjax.datasets.dataset import Dataset
from smgjax.errors import SmgjaxError
from smgjax.metrics.blends import is_blend
from smgjax.metrics.printing import abridged
from smgjax.metrics.tree import Tree
from smgjax.runs import files, folder
from smgjax.runs.model import has_model, of_blend, to_saved, write_model
from smgjax.runs.run import Run
from smgjax.serving.results import FitResult
from smgjax.training import hosts
from smgjax.training.jobs import Job, Trial, fit_all
from smgjax.verdict.collapse import own_pairs
from smgjax.verdict.evaluating import Evaluator


def refit(run: Run, evaluator: Evaluator, dataset: Dataset, metric: Tree) -> FitResult:
    """Validation chooses the epochs, unless they are fixed, and a signal's settings."""
    setup, candidate, chosen = evaluator.setup, evaluator.setup.candidate(metric), None
    epochs = 1 if is_blend(metric) else run.config.settings["fixed_epochs"]
    if not epochs or candidate.settings:
        if not dataset.validation.nnz:
            raise SmgjaxError(
                "There are too few pairs to choose the epochs by. Give --fixed_epochs."
            )
        ((chosen,),) = evaluator.validate(dataset.development(), [candidate.metric], tuned=False)
        if chosen.status != "ok":
            raise _failed(chosen)
        candidate, epochs = chosen.candidate, chosen.epochs
    job = Job(candidate, evaluator.training.seed, epochs, keep=frozenset({"model"}))
    # Nothing is held out. A few users are ranked, only to see that the training is sound.
    with run.progress.stage("Training on every row"):
        (trial,) = fit_all(evaluator.make_fit(setup, own_pairs(dataset.everything()), 1), [job])
    if trial.model is None or not all(np.isfinite(x).all() for x in jax.tree.leaves(trial.model)):
        raise _failed(trial)
    if trial.collapsed:
        _report_collapse(run, candidate.name)
    used: dict[str, Any] = candidate.describe() | {"epochs": epochs}
    used = {"metric": candidate.name} if is_blend(metric) else used
    result = FitResult(
        *(used.pop("metric"), trial.printed, used, chosen.measures if chosen else None),
        *(dataset.name, dataset.synthetic),
        **{name: run.config.data[name] for name in ("users", "items", "pairs")},
        seconds=time.monotonic() - run.began,
        route=setup.route,
        replaced=Path(run.out, folder.MODEL).exists(),
        notices=tuple(run.progress.notices),
        out=run.out,
        collapsed=trial.collapsed,
    )
    if run.folder is not None:
        if (
            run.saved is None
        ):  # A model with no config beside it would make the folder a stranger's.
            folder.write_config(run.folder, run.config)
        encoder = None if candidate.untrained else setup.encoder
        saved = to_saved(result.metric, trial.model, dataset, dataset.everything(), encoder)
        if is_blend(metric):
            saved = of_blend(saved, to_blend(metric, trial.model), dataset)
        write_model(run.folder, saved)
        folder.write_config(run.folder, run.config)
        files.write_json(run.folder / folder.RESULT, result.to_dict())
    return result


def _report_collapse(run: Run, name: str) -> None:
    """A notice or, where the model would replace a sound one, a refusal."""
    cause = (
        f"The training of {abridged(name)} collapsed: it ranks users' own training "
        "items little better than chance."
    )
    advice = "Another --seed, a lower --l2 or more epochs may help."
    if hosts.from_leader(run.folder is not None and _holds_sound_model(run.folder)):
        raise SmgjaxError(f"{cause} The model in {run.out} was left as it is. {advice}")
    run.progress.notice(f"{cause} Do not serve this model. {advice}")


def _holds_sound_model(out: Path) -> bool:
    with contextlib.suppress(SmgjaxError):
        if FitResult.read(out).collapsed:
            return False
    return has_model(out)


def _failed(trial: Trial) -> SmgjaxError:
    name = trial.candidate.name
    if is_blend(trial.candidate.metric):
        cause = trial.note if trial.status == "rejected" else "Its scores are not finite numbers"
        return SmgjaxError(f"No model of {name} was written. {cause}. Give another --metric.")
    if trial.status == "rejected":
        return SmgjaxError(f"{name} cannot be fitted: {trial.note}.")
    return SmgjaxError(f"{name} diverged, and no model was written. A lower --rate may help.")
