"""`smgjax evaluate`."""

import dataclasses
import os
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from smgjax.commands import transfer
from smgjax.commands.progress import Progress
from smgjax.commands.references import tested_reference, tuned_reference
from smgjax.commands.run_files import rankings, write_run_files
from smgjax.commands.trees import trees_as_text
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
from smgjax.datasets.holdout import Holdout
from smgjax.errors import SmgjaxError
from smgjax.metrics import language
from smgjax.metrics.equivalence import make_probe
from smgjax.metrics.handmade import COSINE
from smgjax.metrics.parsing import parse
from smgjax.metrics.printing import to_text
from smgjax.metrics.scaling import DOT, scaled
from smgjax.metrics.tree import Tree
from smgjax.models.registry import BASELINES
from smgjax.ranking.measures import judged_users
from smgjax.runs.results import EvaluateResult
from smgjax.runs.trec import Ranked
from smgjax.searching.screening import with_gradient
from smgjax.serving.config import OpenConfig
from smgjax.serving.served import Served, open_model
from smgjax.settings import distribute, lookup
from smgjax.training import hosts, references
from smgjax.training.components import with_components
from smgjax.training.config import ComputeConfig, TrainingConfig
from smgjax.training.freedom import freedom
from smgjax.training.jobs import Candidate, Fit, Job, Outcome
from smgjax.training.setup import Setup, set_up
from smgjax.verdict import finals, tuning
from smgjax.verdict.config import EvaluateConfig
from smgjax.verdict.folds import averaged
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
        **settings: The flags of `smgjax evaluate`. A formula may be text or a tree.
    """
    began = time.monotonic()
    settings = trees_as_text(settings, "metric")
    configs = distribute(settings, EvaluateConfig, DataConfig, TrainingConfig, ComputeConfig)
    config, reading, training, compute = configs
    start_jax(compute)
    training = with_components(dataclasses.replace(training, recipe=training.recipe or "fast"))
    known = {name: name for name in (*BASELINES, *references.EVERY_NAME)}
    names = [lookup("baseline", name, known) for name in config.baseline]
    trees = [parse(text, training.operators) for text in config.metric]
    progress = Progress(compute.progress and hosts.is_leader(), warns=hosts.is_leader())
    served = _earlier_model(config, training)
    if served and reading.query_vectors is None and reading.text_model is None:
        reading = transfer.with_text_model(served, reading)
    dataset = open_data(data, reading, progress)
    if "transcf" in names and dataset.by_query:
        raise SmgjaxError("transcf reads each user's own pairs, and a held-out query has none.")
    usual = COSINE if dataset.by_query else DOT
    trees = trees or [usual] * (not names or served is not None)
    if served:
        dataset, trees = transfer.encoded_by(served, dataset), [served.tree, *trees]
    training = suited(training, settings, dataset)
    spoken = language.covering([*trees, *(scaled(tree, 3) for tree in trees if config.tune)])
    if config.tune:
        spoken = language.covering([scaled(DOT, 3), scaled(DOT, -1)], spoken)
    setup = set_up(dataset.development(), training, compute, spoken)
    asked = vars(config) | {"metric": list(map(to_text, trees)), "baseline": names}
    wanted = run_config("evaluate", data, dataset, reading, asked | vars(training))
    with open_workbench(wanted, out, compute, progress, began) as bench:
        progress.say(f"Running on {setup.route.describe()}.")
        metrics: list[Tree | str] = [*trees, *names]
        if served:
            folds = [_transfer(bench, dataset, setup, served, metrics)]
        else:
            task = _Task(bench, setup, config, training, metrics)
            folds = [task.evaluate(each, number) for number, each in enumerate(dataset.folds())]
        results = _combined(bench, dataset, folds)
        bench.report_collapses(results)
        if not any(each.status == "ok" for each in results):
            failures = ", ".join(f"{each.metric} ({each.note or each.status})" for each in results)
            advice = " A lower --rate may help." * any(
                each.status == "diverged" for each in results
            )
            raise SmgjaxError(f"Every candidate failed: {failures}.{advice}")
        facts = dataset.name, dataset.synthetic, setup.route, tuple(progress.notices)
        result = EvaluateResult(tuple(results), bench.seconds("total"), *facts)
        bench.finish(result.to_dict())
        return result


class _Fold(NamedTuple):
    """An evaluation for each metric, with how many users are tested, and any rankings by name."""

    results: list[Evaluation]
    tested: int
    ranked: dict[str, Ranked]


def _earlier_model(config: EvaluateConfig, training: TrainingConfig) -> Served | None:
    if config.from_run is None:
        return None
    if config.tune or not config.test or training.encoder not in ("mf", "frozen"):
        raise SmgjaxError("--from_run only tests, so it takes no --tune, --notest or --encoder.")
    return open_model(config.from_run, OpenConfig(training.operators))


def _transfer(
    bench: Workbench, dataset: Dataset, setup: Setup, served: Served, metrics: Sequence[Tree | str]
) -> _Fold:
    final = transfer.tested_queries(dataset)
    bench.begin()
    entries, others = transfer.transferred(bench, served, setup, final, metrics)
    results = [dataclasses.replace(e.evaluation(), settings={}, validation=None) for e in entries]
    return _Fold([*results, *others], 1, rankings(setup, final, entries, others))


def _combined(bench: Workbench, dataset: Dataset, folds: Sequence[_Fold]) -> list[Evaluation]:
    if len(folds) > 1:
        bench.progress.notice(f"Each figure is a mean over {len(folds)} folds of the queries.")
    results, ranked = [], {}
    for number, own in enumerate(zip(*(fold.results for fold in folds), strict=True), 1):
        results.append(averaged(own, [fold.tested for fold in folds]))
        parts = [fold.ranked.get(each.metric) for fold, each in zip(folds, own, strict=True)]
        if all(parts):
            ranked[str(number)] = list(filter(None, parts))
    places = write_run_files(bench, dataset, ranked)
    return [
        dataclasses.replace(each, run_file=places.get(str(number)))
        for number, each in enumerate(results, 1)
    ]


@dataclasses.dataclass(frozen=True)
class _Task:
    bench: Workbench
    setup: Setup
    config: EvaluateConfig
    training: TrainingConfig
    metrics: Sequence[Tree | str]

    def evaluate(self, dataset: Dataset, fold: int) -> _Fold:
        bench, setup, training = self.bench, self.setup, self.training
        distinct = dict.fromkeys(self.metrics)
        closed = [str(each) for each in distinct if each in references.EVERY_NAME]
        trained = [each for each in distinct if each not in references.EVERY_NAME]
        seeds = range(training.seed, training.seed + (training.seeds or 1))
        development, at_once = dataset.development(), max(1, len(trained) * len(seeds))
        fit = bench.fit(setup, development, at_once) if trained else _nothing
        if not fold:
            bench.begin()
        bench.check_validation(setup, development)
        candidates, counts = self._candidates(fit, development, trained)
        with bench.progress.stage("Training"):
            entries = finals.validate(setup, fit, candidates, seeds)
            others = [tuned_reference(bench, name, development, setup.k, fold) for name in closed]
        final, ranked = dataset.final(), {}
        if self.config.test:
            with bench.progress.stage("Retraining for the test"):
                fit = bench.fit(setup, final, at_once) if trained else _nothing
                entries = finals.retrain(fit, entries, seeds, candidates if final.by_query else ())
                others = [tested_reference(bench, each, final, setup.k, fold)[0] for each in others]
                ranked = rankings(setup, final, entries, others) if bench.folder else {}
        results: dict[Tree | str, Evaluation] = dict(zip(closed, others, strict=True))
        for metric, entry, count in zip(trained, entries, counts, strict=True):
            results[metric] = dataclasses.replace(entry, trainings=count).evaluation()
        tested = len(judged_users(final.held_out))
        return _Fold([results[metric] for metric in self.metrics], tested, ranked)

    def _candidates(
        self, fit: Fit, development: Holdout, metrics: Sequence[Tree | str]
    ) -> tuple[list[Candidate], list[int]]:
        """Each metric's candidate, and how many settings were tried for it."""
        setup, progress = self.setup, self.bench.progress
        probe = make_probe(setup.language, setup.dimensions)
        candidates = [dataclasses.replace(setup.candidate(each), metric=each) for each in metrics]
        for candidate in candidates:
            reason = isinstance(candidate.metric, Tree) and with_gradient(probe)(candidate)
            if isinstance(reason, str):
                progress.notice(f"{candidate.name} cannot learn: {reason}.")
        if not self.config.tune:
            return candidates, [1] * len(metrics)
        free = freedom(self.training, setup, development)
        starts = [tuning.starting_points(setup, probe, free, metric) for metric in metrics]
        with progress.stage("Tuning"):
            tuned = tuning.tune(setup, fit, free, starts, self.training.seed)
        return [each.candidate for each in tuned], [each.trainings for each in tuned]


def _nothing(jobs: Sequence[Job]) -> Iterator[tuple[int, Outcome]]:
    """Reference models alone need no data on the device."""
    return iter(())
