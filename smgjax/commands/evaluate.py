"""`smgjax evaluate`."""

import dataclasses
import os
import time
from collections.abc import Sequence
from typing import Any

from smgjax.commands.progress import Progress
from smgjax.commands.references import tested_reference, tuned_reference
from smgjax.commands.workbench import (
    Workbench,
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
from smgjax.metrics.equivalence import make_probe
from smgjax.metrics.parsing import parse
from smgjax.metrics.printing import to_text
from smgjax.metrics.scaling import DOT, scaled
from smgjax.metrics.tree import Tree
from smgjax.models.registry import BASELINES
from smgjax.runs.results import EvaluateResult
from smgjax.searching.screening import with_gradient
from smgjax.settings import distribute, lookup
from smgjax.training import hosts, references
from smgjax.training.components import with_components
from smgjax.training.config import ComputeConfig, TrainingConfig
from smgjax.training.freedom import freedom
from smgjax.training.setup import Setup, set_up
from smgjax.verdict import finals, tuning
from smgjax.verdict.config import EvaluateConfig
from smgjax.verdict.records import Evaluation


def evaluate(
    data: Any = "demo", *, out: str | os.PathLike[str] | None = None, **settings: Any
) -> EvaluateResult:
    """Trains and scores each formula in `metric` and each name in `baseline`.

    Each is trained until validation stops improving, trained anew on the training and validation
    pairs for that many epochs, and scored on the test pairs.

    Args:
        data: A name, the path of a file or a folder, a pandas or Polars frame, or a SciPy matrix.
        out: A folder that keeps the result, and from which the same call resumes.
        **settings: The flags of `smgjax evaluate`.
    """
    began = time.monotonic()
    configs = distribute(settings, EvaluateConfig, DataConfig, TrainingConfig, ComputeConfig)
    config, reading, training, compute = configs
    start_jax(compute)
    training = with_components(dataclasses.replace(training, recipe=training.recipe or "fast"))
    known = {name: name for name in (*BASELINES, *references.NAMES)}
    names = [lookup("baseline", name, known) for name in config.baseline]
    trees = [parse(text, training.operators) for text in config.metric] or [DOT] * (not names)
    progress = Progress(compute.progress and hosts.is_leader())
    dataset = open_data(data, reading, progress)
    training = suited(training, settings, dataset)
    spoken = language.covering([*trees, *(scaled(tree, 3) for tree in trees if config.tune)])
    if config.tune:
        spoken = language.covering([scaled(DOT, 3), scaled(DOT, -1)], spoken)
    setup = set_up(dataset.development(), training, compute, spoken)
    asked = vars(config) | {"metric": list(map(to_text, trees)), "baseline": names}
    wanted = run_config("evaluate", data, dataset, reading, asked | vars(training))
    with open_workbench(wanted, out, compute, progress, began) as bench:
        progress.say(f"Running on {setup.route.describe()}.")
        results = _evaluate(bench, dataset, setup, config, training, [*trees, *names])
        if not any(each.status == "ok" for each in results):
            failures = ", ".join(f"{each.metric} ({each.note or each.status})" for each in results)
            raise SmgjaxError(f"Every candidate failed: {failures}. A lower --rate may help.")
        facts = dataset.name, dataset.synthetic, setup.route, tuple(progress.notices)
        result = EvaluateResult(tuple(results), bench.seconds("total"), *facts)
        bench.finish(result.to_dict())
        return result


def _evaluate(
    bench: Workbench,
    dataset: Dataset,
    setup: Setup,
    config: EvaluateConfig,
    training: TrainingConfig,
    metrics: Sequence[Tree | str],
) -> list[Evaluation]:
    trained = [each for each in dict.fromkeys(metrics) if each not in references.NAMES]
    seeds = range(training.seed, training.seed + (training.seeds or 1))
    development, at_once = dataset.development(), max(1, len(trained) * len(seeds))
    fit = bench.fit(setup, development, at_once)
    bench.begin()
    probe = make_probe(setup.language, setup.dimensions)
    candidates, counts = [setup.candidate(metric) for metric in trained], [1] * len(trained)
    for candidate in candidates:
        reason = isinstance(candidate.metric, Tree) and with_gradient(probe)(candidate)
        if isinstance(reason, str):
            bench.progress.notice(f"{candidate.name} cannot learn: {reason}.")
    if config.tune:
        free = freedom(training, setup)
        starts = [tuning.starting_points(setup, probe, free, metric) for metric in trained]
        with bench.progress.stage("Tuning"):
            tuned = tuning.tune(setup, fit, free, starts, training.seed)
        candidates, counts = [each.candidate for each in tuned], [each.trainings for each in tuned]
    with bench.progress.stage("Training"):
        entries = finals.validate(setup, fit, candidates, seeds)
        others = {
            name: tuned_reference(bench, name, development, setup.k)
            for name in metrics
            if isinstance(name, str) and name in references.NAMES
        }
    if config.test:
        with bench.progress.stage("Retraining for the test"):
            final = dataset.final()
            entries = finals.retrain(bench.fit(setup, final, at_once), entries, seeds, ())
            others = {
                k: tested_reference(bench, each, final, setup.k)[0] for k, each in others.items()
            }
    results: dict[Tree | str, Evaluation] = {
        metric: dataclasses.replace(entry, trainings=count).evaluation()
        for metric, entry, count in zip(trained, entries, counts, strict=True)
    }
    return [results.get(metric) or others[str(metric)] for metric in metrics]
