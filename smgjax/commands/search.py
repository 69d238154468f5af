"""`smgjax search`."""

import dataclasses
import os
import time
from pathlib import Path
from typing import Any

from smgjax.commands.blend import search_blends
from smgjax.commands.inputs import open_data, start_jax, suited, trees_as_text
from smgjax.commands.report import leave_report
from smgjax.datasets.config import DataConfig
from smgjax.datasets.dataset import Dataset
from smgjax.deadlines import LAUNCH
from smgjax.errors import SmgjaxError
from smgjax.metrics.parsing import parse
from smgjax.metrics.printing import to_text
from smgjax.progress import Progress
from smgjax.runs import searching
from smgjax.runs.folder import RunConfig
from smgjax.runs.identity import describe, digest
from smgjax.runs.inheritance import fold_folder, method_of, predates_blends, read_earlier
from smgjax.runs.results import SearchResult
from smgjax.runs.run import default_out, open_run, run_config
from smgjax.searching import own
from smgjax.searching.choosing import names_signals, wants_blend, with_own_signals
from smgjax.searching.config import METHOD_NAMES, SearchConfig
from smgjax.searching.study import Study
from smgjax.settings import distribute
from smgjax.training.components import with_components
from smgjax.training.config import ComputeConfig, TrainingConfig
from smgjax.training.population import plan_memory
from smgjax.verdict.folds import pooled


def search(
    data: Any = "demo", *, out: str | os.PathLike[str] | None = None, **settings: Any
) -> SearchResult:
    """Searches for a better similarity function than the dot product, and ends in a verdict.

    The same call again resumes the run, or returns its result if it has finished.

    Args:
        data: A name, the path of a file or a folder, a pandas or Polars frame, or a SciPy matrix.
        out: The run folder. By default, one under `runs/` named after the data and the settings.
        **settings: The flags of `smgjax search`. `method` may also be a `research.Proposer`, and
            one of `signals` a `Signal`.
    """
    began = LAUNCH.get(time.monotonic())
    settings = with_own_signals(trees_as_text(settings, "against"))
    configs = distribute(settings, SearchConfig, DataConfig, TrainingConfig, ComputeConfig)
    asked, reading, training, compute = configs
    progress = start_jax(compute)
    training = with_components(
        dataclasses.replace(training, recipe=training.recipe or asked.recipe)
    )
    against = None if asked.against is None else parse(asked.against, training.operators)
    asked = dataclasses.replace(asked, against=against and to_text(against))
    read_earlier(asked.start_from, training)  # A wrong folder is refused before any data is read.
    blends = plain = wants_blend(settings, against, method_of(asked.start_from))
    if not blends and names_signals(settings, against):
        raise SmgjaxError(f"Signals are for --method=blend, and not for --method={asked.method}.")
    asked, method = _with_proposer(asked, training, progress)
    dataset = open_data(data, reading, progress)
    training = suited(training, settings, dataset)
    folds = dataset.folds() if asked.verdict else [dataset]

    def prepare(fold: Dataset, asked: SearchConfig) -> tuple[Study, RunConfig]:
        starts, previous = read_earlier(asked.start_from, training)
        if method_of(asked.start_from) == "blend":
            raise SmgjaxError(f"--start_from={asked.start_from} has blends, which are not trained.")
        study = Study(asked, training, compute, fold.development(), against, starts, previous)
        named = asked.start_from and digest([each.describe() for each in starts])
        described = vars(study.config) | vars(training) | {"method": method, "starts": named}
        if plain:  # Only a race that was asked for records `signals`. See `predates_blends`.
            del described["signals"]
        return study, run_config("search", data, fold, reading, described)

    if blends and "method" not in {name for name in settings if settings[name] is not None}:
        named = against is not None or names_signals(settings, against)
        blends = named or not _stays_a_race(dataset, asked, out, prepare)
    if blends:
        configs = dataclasses.replace(asked, method="blend"), reading, training, compute
        return search_blends(data, dataset, configs, settings, out, progress, began)
    study, wanted = prepare(dataset, asked)
    plan_memory(study.search_setup, dataset.final(), study.config.sizes[1])
    out = default_out(wanted, wanted.settings["encoder"], method) if out is None else out
    end = searching.deadline(began, study.budget)
    with open_run(wanted, out, compute, progress, began) as run:
        progress.say(f"Running on {study.search_setup.route.describe()}. The run folder is {out}.")
        if saved := searching.finished_result(run, asked):
            if not isinstance(asked.method, str):
                searching.replay(run, study, dataset, end, len(folds))
            for notice in saved.notices:
                progress.notice(notice)
            leave_report(run.folder, training.operators, progress)
            return dataclasses.replace(saved, out=run.out)
        searching.refuse_hopeless(began, study.budget)
        try:
            until = _share(end, len(folds))
            result, first = searching.search_fold(run, study, dataset, until, len(folds))
            evidence = [first]
            for number, fold in enumerate(folds[1:], 2):
                progress.say(f"Fold {number} of {len(folds)}.")
                part, config = prepare(fold, _for_fold(asked, number, len(folds)))
                until, quiet = _share(end, len(folds) + 1 - number), Progress(shown=False)
                with open_run(config, fold_folder(out, number), compute, quiet, began) as inner:
                    found, differences = searching.search_fold(inner, part, fold, until)
                    searching.finish(inner, found)
                evidence.append(differences)
            result = searching.finish(run, _pooled(result, evidence, training.k, progress))
        except KeyboardInterrupt:
            progress.say(f"Interrupted. {progress.best}The same command resumes {out}.")
            leave_report(run.folder, training.operators, progress)
            raise
        leave_report(run.folder, training.operators, progress)
        return result


def _stays_a_race(dataset: Dataset, asked: SearchConfig, out: Any, prepare: Any) -> bool:
    """Whether a plain search is on queries, or goes on from one that was a race."""
    if dataset.by_query or method_of(asked.start_from) not in (None, "blend"):
        return True
    if out is None and asked.start_from is None:
        config = prepare(dataset, asked)[1]
        out = default_out(config, config.settings["encoder"], "race")
    return predates_blends(out)


def _with_proposer(
    asked: SearchConfig, training: TrainingConfig, progress: Progress
) -> tuple[SearchConfig, str]:
    """The config with any proposer of the user's loaded and tried, and the method as recorded."""
    if isinstance(asked.method, str) and asked.method in METHOD_NAMES:
        return asked, asked.method
    proposer = own.load_proposer(asked.method)
    name, contents = type(proposer).__name__, digest(describe(own.members(proposer)))
    size = len(own.first_generation(proposer, training.seed, training.operators))
    if asked.population not in (None, size):
        progress.notice(f"--population has no effect: {name} starts with {size:,} formulas.")
    return dataclasses.replace(asked, method=proposer, population=size), f"{name}#{contents[:12]}"


def _share(end: float, folds: int) -> float:
    """The deadline of the first of so many folds."""
    return time.monotonic() + (end - time.monotonic()) / folds


def _for_fold(asked: SearchConfig, number: int, folds: int) -> SearchConfig:
    """A fold starts from its own forerunner: the others have chosen on the queries it tests."""
    earlier = asked.start_from and fold_folder(asked.start_from, number)
    start_from = (
        os.fspath(earlier) if earlier and Path(earlier, "candidates.jsonl").exists() else None
    )
    budget = asked.time_budget and asked.time_budget / folds
    return dataclasses.replace(asked, start_from=start_from, time_budget=budget)


def _pooled(result: SearchResult, evidence: list[Any], k: int, progress: Progress) -> SearchResult:
    if (verdict := result.verdict) is None or len(evidence) == 1:
        return result
    if any(each is None for each in evidence):
        progress.notice("A fold ran out of time, so this result is that of the first fold alone.")
        return result
    baseline = next(each for each in result.contenders if each.metric == verdict.baseline)
    return dataclasses.replace(
        result, verdict=pooled(verdict, result.winner, baseline, evidence, k)
    )
