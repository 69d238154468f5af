"""Carrying out a search of any method: once, or once for each fold of the queries."""

import dataclasses
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from smgjax.commands.report import leave_report
from smgjax.datasets.dataset import Dataset
from smgjax.progress import Progress
from smgjax.runs import searching
from smgjax.runs.folder import RunConfig
from smgjax.runs.inheritance import fold_folder
from smgjax.runs.results import SearchResult
from smgjax.runs.run import Run, open_run
from smgjax.searching.blend.study import BlendStudy
from smgjax.searching.config import SearchConfig
from smgjax.searching.study import Study
from smgjax.training.population import plan_memory
from smgjax.verdict.folds import Differences, pooled


class Plan(NamedTuple):
    """One fold's search, before it has a folder.

    Attributes:
        search: Takes the run, its deadline, and the number of folds that share its budget.
        replay: Likewise. It checks a finished run, where the user's code decides what is tried.
    """

    config: RunConfig
    usual_out: Path
    study: Study | BlendStudy
    search: Callable[[Run, float, int], tuple[SearchResult, Differences | None]]
    replay: Callable[[Run, float, int], None] | None = None


def carry_out(
    plan_for: Callable[[Dataset, SearchConfig], Plan],
    dataset: Dataset,
    asked: SearchConfig,
    out: Any,
    progress: Progress,
    began: float,
) -> SearchResult:
    folds, plan = dataset.folds() if asked.verdict else [dataset], plan_for(dataset, asked)
    if isinstance(study := plan.study, Study):
        plan_memory(study.search_setup, dataset.final(), study.config.sizes[1])
    route = study.search_setup.route if isinstance(study, Study) else study.route
    out, end = plan.usual_out if out is None else out, searching.deadline(began, study.budget)
    with open_run(plan.config, out, study.compute, progress, began) as run:
        progress.say(f"Running on {route.describe()}. The run folder is {out}.")
        if saved := searching.finished_result(run, asked):
            if plan.replay:
                plan.replay(run, end, len(folds))
            for notice in saved.notices:
                progress.notice(notice)
            leave_report(run.folder, study.training.operators, progress)
            return dataclasses.replace(saved, out=run.out)
        searching.refuse_hopeless(began, study.budget)
        try:
            result, first = plan.search(run, _share(end, len(folds)), len(folds))
            evidence = [first]
            for number, fold in enumerate(folds[1:], 2):
                progress.say(f"Fold {number} of {len(folds)}.")
                own = plan_for(fold, _for_fold(asked, number, len(folds)))
                until, quiet = _share(end, len(folds) + 1 - number), Progress(shown=False)
                place = fold_folder(out, number)
                with open_run(own.config, place, study.compute, quiet, began) as inner:
                    found, differences = own.search(inner, until, 1)
                    searching.finish(inner, found)
                evidence.append(differences)
            result = searching.finish(run, _pooled(result, evidence, study.training.k, progress))
        except KeyboardInterrupt:
            progress.say(f"Interrupted. {progress.best}The same command resumes {out}.")
            leave_report(run.folder, study.training.operators, progress)
            raise
        leave_report(run.folder, study.training.operators, progress)
        return result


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
