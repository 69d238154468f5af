"""`smgjax fit`."""

import dataclasses
import time
from typing import Any

from smgjax.commands.inputs import checked_blend, open_data, start_jax, suited, trees_as_text
from smgjax.datasets.config import DataConfig
from smgjax.errors import SmgjaxError
from smgjax.metrics import language
from smgjax.metrics import operators as op
from smgjax.metrics.blends import is_blend
from smgjax.metrics.handmade import COSINE
from smgjax.metrics.printing import to_text
from smgjax.metrics.scaling import DOT
from smgjax.metrics.simplifying import simplify_for_ranking
from smgjax.metrics.tree import Depends, Tree
from smgjax.progress import Progress
from smgjax.runs.inheritance import inherited, is_run, renewal
from smgjax.runs.run import default_out, open_run, run_config
from smgjax.serving.config import FitConfig
from smgjax.serving.refitting import refit
from smgjax.serving.results import FitResult
from smgjax.serving.served import changed_operators, parse_saved
from smgjax.settings import distribute, to_path
from smgjax.training.components import with_components
from smgjax.training.config import ComputeConfig, TrainingConfig
from smgjax.training.setup import set_up
from smgjax.verdict.evaluating import Evaluator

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
    progress = start_jax(compute)
    training = with_components(dataclasses.replace(training, recipe=training.recipe or "fast"))
    tree = None if config.metric is None else _formula(config.metric, recorded, training, progress)
    tree = tree and checked_blend(tree, training, settings, compute)
    data = "demo" if config.data is None else config.data
    dataset = open_data(data, reading, progress)
    training = suited(training, settings, dataset)
    tree = tree or (COSINE if dataset.by_query else DOT)
    spoken = language.covering([] if op.is_named(tree) or is_blend(tree) else [tree])
    setup = set_up(dataset.development(), training, compute, spoken)
    asked = {"metric": to_text(tree), "fixed_epochs": config.fixed_epochs} | vars(training)
    wanted = run_config("fit", data, dataset, reading, asked)
    out = default_out(wanted, "fit") if config.out is None else to_path(config.out, "--out")
    with open_run(
        renewal(out, wanted, replace=config.replace), out, compute, progress, began
    ) as run:
        if run.saved is not None and 2 * wanted.data["pairs"] < run.saved.data["pairs"]:
            progress.notice(
                f"This data has {wanted.data['pairs']:,} pairs, where the model that it replaces "
                f"had {run.saved.data['pairs']:,}."
            )
        progress.say(f"Running on {setup.route.describe()}.")
        evaluator = Evaluator(setup, training, run.fit, progress)
        return refit(dataclasses.replace(run, config=wanted), evaluator, dataset, tree)


def _formula(text: str, recorded: list[Any], training: TrainingConfig, progress: Progress) -> Tree:
    tree = parse_saved(text, recorded, training.operators)
    if tree == op.POPULARITY() or op.is_named(tree):
        return op.named(to_text(tree))
    if not is_blend(tree) and Depends.ITEM not in simplify_for_ranking(tree).depends:
        raise SmgjaxError(f"{to_text(tree)} gives every item the same score, so it cannot rank.")
    for name in changed_operators(tree, recorded) if recorded else ():
        progress.notice(f"The operator {name} is not as it was in the run that this fit follows.")
    return tree
