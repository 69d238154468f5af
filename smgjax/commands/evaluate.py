"""`smgjax evaluate`."""

import dataclasses
import os
import time
from collections.abc import Sequence
from typing import Any

from smgjax.commands.inputs import checked_blend, open_data, start_jax, suited, trees_as_text
from smgjax.datasets.config import DataConfig
from smgjax.datasets.dataset import Dataset
from smgjax.errors import SmgjaxError
from smgjax.metrics import language
from smgjax.metrics import operators as op
from smgjax.metrics.blends import is_blend
from smgjax.metrics.handmade import COSINE
from smgjax.metrics.printing import to_text
from smgjax.metrics.scaling import DOT, scaled
from smgjax.metrics.tree import Tree
from smgjax.models.registry import BASELINES
from smgjax.ranking.measures import judged_users
from smgjax.runs import trec
from smgjax.runs.results import EvaluateResult
from smgjax.runs.run import Run, open_run, run_config
from smgjax.serving import transfer
from smgjax.serving.config import OpenConfig
from smgjax.serving.served import Served, open_model, parse_saved
from smgjax.settings import distribute, lookup
from smgjax.signals.registry import REFERENCES
from smgjax.training.components import with_components
from smgjax.training.config import ComputeConfig, TrainingConfig
from smgjax.training.jobs import Candidate
from smgjax.training.population import plan_memory
from smgjax.training.setup import set_up
from smgjax.verdict import finals, sentences
from smgjax.verdict.config import EvaluateConfig
from smgjax.verdict.evaluating import Evaluator
from smgjax.verdict.folds import averaged
from smgjax.verdict.records import Evaluation

_Fold = list[tuple[Evaluation, trec.Ranked | None]]


def evaluate(
    data: Any = "demo", *, out: str | os.PathLike[str] | None = None, **settings: Any
) -> EvaluateResult:
    """Trains and scores each formula in `metric` and each name in `baseline`.

    Each is trained until validation stops improving, trained anew on the training and validation
    pairs for that many epochs, and scored on the test pairs.

    Args:
        data: A name, the path of a file or a folder, a pandas or Polars frame, or a SciPy matrix.
        out: A folder that keeps the result, and from which the same call resumes.
        **settings: The flags of `smgjax evaluate`. A formula may be text or a tree.
    """
    began = time.monotonic()
    settings = trees_as_text(settings, "metric")
    configs = distribute(settings, EvaluateConfig, DataConfig, TrainingConfig, ComputeConfig)
    config, reading, training, compute = configs
    progress = start_jax(compute)
    training = with_components(dataclasses.replace(training, recipe=training.recipe or "fast"))
    known = {name: name for name in (*BASELINES, *REFERENCES)}
    names = [lookup("baseline", name, known) for name in config.baseline]
    trees = [parse_saved(text, (), training.operators) for text in config.metric]
    served = _earlier_model(config, training)
    if served and reading.query_vectors is None and reading.text_model is None:
        reading = transfer.with_text_model(served, reading)
    trees = [checked_blend(tree, training, settings | vars(reading), compute) for tree in trees]
    dataset = open_data(data, reading, progress)
    if "transcf" in names and dataset.by_query:
        raise SmgjaxError("transcf reads each user's own pairs, and a held-out query has none.")
    trees = trees or [COSINE if dataset.by_query else DOT] * (not names or served is not None)
    if served:
        dataset, trees = transfer.encoded_by(served, dataset), [served.tree, *trees]
    training, metrics = suited(training, settings, dataset), [*trees, *map(op.named, names)]
    formulas = [tree for tree in trees if not (op.is_named(tree) or is_blend(tree))]
    if config.tune:
        formulas += [*(scaled(tree, 3) for tree in formulas), scaled(DOT, 3), scaled(DOT, -1)]
    setup = set_up(dataset.development(), training, compute, language.covering(formulas))
    if not served and not all(Candidate(each).untrained for each in metrics):
        plan_memory(setup, dataset.development(), len(metrics))
    asked = vars(config) | {"metric": list(map(to_text, trees)), "baseline": names}
    wanted = run_config("evaluate", data, dataset, reading, asked | vars(training))
    with open_run(wanted, out, compute, progress, began) as run:
        progress.say(f"Running on {setup.route.describe()}.")
        run.begin()
        evaluator = Evaluator(setup, training, run.fit, progress)
        if served:
            folds = [transfer.transferred(evaluator, served, dataset, metrics)]
        else:
            folds = [_fold(evaluator, config, fold, metrics) for fold in dataset.folds()]
        results = _combined(run, dataset, folds)
        facts = dataset.name, dataset.synthetic, setup.route, tuple(progress.notices)
        result = EvaluateResult(tuple(results), run.seconds("total"), *facts)
        run.finish(result.to_dict())
        return result


def _earlier_model(config: EvaluateConfig, training: TrainingConfig) -> Served | None:
    if config.from_run is None:
        return None
    if config.tune or not config.test or training.encoder not in ("mf", "frozen"):
        raise SmgjaxError("--from_run only tests, so it takes no --tune, --notest or --encoder.")
    return open_model(config.from_run, OpenConfig(training.operators))


def _fold(
    evaluator: Evaluator, config: EvaluateConfig, fold: Dataset, metrics: list[Tree]
) -> _Fold:
    distinct, final = list(dict.fromkeys(metrics)), fold.final()
    validated = evaluator.validate(fold.development(), distinct, config.tune)
    tested = evaluator.test(fold, validated) if config.test else [()] * len(distinct)
    found = [
        (
            finals.evaluation(own, test),
            trec.ranking(evaluator.setup, final, test[0]) if test else None,
        )
        for own, test in zip(validated, tested, strict=True)
    ]
    return [found[distinct.index(metric)] for metric in metrics]


def _combined(run: Run, dataset: Dataset, folds: Sequence[_Fold]) -> list[Evaluation]:
    if len(folds) > 1:
        run.progress.notice(f"Each figure is a mean over {len(folds)} folds of the queries.")
    sizes, results = [len(judged_users(fold.test)) for fold in dataset.folds()[: len(folds)]], []
    for number, parts in enumerate(zip(*folds, strict=True), 1):
        evaluations, rankings = zip(*parts, strict=True)
        place = run.write_run_files(dataset, {str(number): rankings} if all(rankings) else {})
        mean = averaged(evaluations, sizes)
        results.append(dataclasses.replace(mean, run_file=place.get(str(number))))
    for line in sentences.notices(results):
        run.progress.notice(line)
    if not any(each.status == "ok" for each in results):
        failures = ", ".join(f"{each.metric} ({each.note or each.status})" for each in results)
        advice = " A lower --rate may help." * any(each.status == "diverged" for each in results)
        raise SmgjaxError(f"Every candidate failed: {failures}.{advice}")
    return results
