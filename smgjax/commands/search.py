"""`smgjax search`."""

import dataclasses
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from smgjax.commands import choosing, ending, exploring
from smgjax.commands.plan import Plan, Thrift, make_plan
from smgjax.commands.progress import Progress, duration
from smgjax.commands.report import leave_report
from smgjax.commands.run_files import write_run_files
from smgjax.commands.study import Study, read_earlier
from smgjax.commands.survey import LARGE_PAIRS, survey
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
from smgjax.metrics.parsing import parse
from smgjax.metrics.printing import to_text
from smgjax.runs import files, folder
from smgjax.runs.identity import describe, digest
from smgjax.runs.model import to_saved, write_model
from smgjax.runs.results import SearchResult, Seconds
from smgjax.searching import own
from smgjax.searching.config import METHOD_NAMES, SearchConfig
from smgjax.searching.methods import children, definition_of
from smgjax.settings import distribute, to_path
from smgjax.training import hosts
from smgjax.training.components import with_components
from smgjax.training.config import ComputeConfig, TrainingConfig
from smgjax.training.population import workload
from smgjax.training.resources import choose_schedule
from smgjax.training.subsets import limit_judged, sample_users
from smgjax.verdict.folds import Differences, pooled


def search(
    data: Any = "demo", *, out: str | os.PathLike[str] | None = None, **settings: Any
) -> SearchResult:
    """Searches for a better similarity function than the dot product, and ends in a verdict.

    The same call again resumes the run, or returns its result if it has finished.

    Args:
        data: A name, the path of a file or a folder, a pandas or Polars frame, or a SciPy matrix.
        out: The run folder. By default, one under `runs/` named after the data and the settings.
        **settings: The flags of `smgjax search`. `method` may also be a `research.Proposer`.
    """
    return _search(data, out, settings)[0]


def _search(
    data: Any, out: Any, settings: dict[str, Any], *, warns: bool = True
) -> tuple[SearchResult, Any]:
    """The result and, on queries, the `Differences` of its verdict."""
    began = time.monotonic()
    settings = trees_as_text(settings, "against")
    configs = distribute(settings, SearchConfig, DataConfig, TrainingConfig, ComputeConfig)
    asked, reading, training, compute = configs
    start_jax(compute)
    definition = definition_of(asked.method)
    recipe = training.recipe or definition.recipe
    training = with_components(dataclasses.replace(training, recipe=recipe))
    against = None if asked.against is None else parse(asked.against, training.operators)
    earlier = read_earlier(asked.start_from, training)
    progress = Progress(compute.progress and hosts.is_leader(), warns=warns and hosts.is_leader())
    asked, method = _with_proposer(asked, training, progress)
    named = None if against is None else to_text(against)
    config = dataclasses.replace(definition.complete(asked), against=named)
    dataset = open_data(data, reading, progress)
    training = suited(training, settings, dataset)
    share: dict[str, Any] = {
        "time_budget": asked.time_budget and asked.time_budget / _searches(asked, dataset)
    }
    study = Study(
        dataclasses.replace(config, **share),
        training,
        compute,
        dataset.development(),
        against,
        earlier.for_vectors_of(training.dimensions),
    )
    setup = study.search_setup(study.development)
    choose_schedule(compute, setup.route, workload(setup, dataset.final()), children(config))
    starts = asked.start_from and digest([each.describe() for each in earlier.candidates])
    described = vars(config) | vars(training) | {"method": method, "starts": starts}
    wanted = run_config("search", data, dataset, reading, described)
    if out is None:
        out = default_out(wanted, wanted.settings["encoder"], method)

    def other_folds() -> Iterator[Differences]:
        for number, fold in enumerate(dataset.folds()[1:], 2):
            progress.say(f"Fold {number} of {len(dataset.folds())}.")
            changes = {"progress": False, "start_from": _earlier_fold(asked.start_from, number)}
            yield _search(fold, _fold(out, number), settings | share | changes, warns=False)[1]

    with open_workbench(wanted, out, compute, progress, began) as bench:
        progress.say(f"Running on {setup.route.describe()}. The run folder is {out}.")
        try:
            one_fold = dataclasses.replace(asked, **share)
            result = _run(bench, study, one_fold, dataset, os.fspath(out), other_folds)
        except KeyboardInterrupt:
            progress.say(f"Interrupted. {progress.best}The same command resumes {out}.")
            leave_report(bench.folder, training.operators, progress)
            raise
        leave_report(bench.folder, training.operators, progress)
        return result, bench.checkpoint.read("differences")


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


def _fold(run: Any, number: int) -> Path:
    return to_path(run, "RUN") / "folds" / str(number)


def _earlier_fold(run: str | None, number: int) -> Path | None:
    """A fold starts from its own forerunner: the others have chosen on the queries it tests."""
    return _fold(run, number) if run and (_fold(run, number) / folder.CANDIDATES).exists() else None


def _searches(asked: SearchConfig, dataset: Dataset) -> int:
    """With cross-validation, each fold is a search, and has its part of the budget."""
    return len(dataset.folds()) if asked.verdict else 1


def _run(
    bench: Workbench,
    study: Study,
    asked: SearchConfig,
    dataset: Dataset,
    out: str,
    other_folds: Callable[[], Iterator[Differences]],
) -> SearchResult:
    before = bench.elapsed()
    plan = _plan(bench, study, asked, _searches(asked, dataset))
    bench.begin(plan.to_dict())
    saved = bench.finished_result()
    for notice in saved.notices if saved else ():
        bench.progress.notice(notice)
    if saved is not None and isinstance(study.config.method, str):
        return dataclasses.replace(saved, out=out)
    _announce(bench.progress, study, plan)
    with bench.timing("search", already=bench.elapsed() - before):
        sample = limit_judged(sample_users(study.development, plan.share), plan.thrift.judged)
        setup = study.search_setup(sample)
        fit = bench.fit(setup, sample, exploring.usual_jobs(study, plan))
        found = exploring.explore(
            bench, study, plan, exploring.build_method(study, plan, setup, fit)
        )
    if saved is not None:  # Only a replay shows that a user's proposer is the one that ran here.
        return dataclasses.replace(saved, out=out)
    searched = bench.checkpoint.once(
        f"searched/{plan.generations}", lambda: bench.seconds("search")
    )
    if bench.folder is not None and found.findings and found.findings.arrays:
        files.write_arrays(bench.folder / folder.SURROGATE, found.findings.arrays)
    choices = choosing.choose(bench, study, plan, found.trials)
    final = dataset.final()
    end = ending.conclude(bench, study, plan, choices, final)
    if bench.folder is not None and end.model is not None:
        saving = end.winner.metric, end.model, dataset, final.train, setup.encoder
        write_model(bench.folder, to_saved(*saving))
    write_run_files(bench, dataset, {name: [each] for name, each in end.ranked.items()})
    verdict = end.verdict
    if verdict is not None and end.differences is not None and dataset.by_query:
        bench.checkpoint.write("differences", {k: v.tolist() for k, v in end.differences.items()})
        if dataset.other_folds:
            baseline = next(each for each in end.contenders if each.metric == verdict.baseline)
            evidence = [end.differences, *other_folds()]
            verdict = pooled(verdict, end.winner, baseline, evidence, study.training.k)
    result = SearchResult(
        *(end.winner, verdict, end.finalists, end.contenders, end.references),
        trained=sum(trial.trained for trial in found.trials),
        borrowed=bench.checkpoint.borrowed,
        seconds=Seconds(searched, bench.seconds("total")),
        progress=found.progress,
        surrogate=None if found.findings is None else dict(found.findings.facts),
        data=dataset.name,
        synthetic=dataset.synthetic,
        route=setup.route,
        notices=tuple(bench.progress.notices),
        out=out,
    )
    bench.finish(result.to_dict())
    return result


def _plan(bench: Workbench, study: Study, asked: SearchConfig, searches: int) -> Plan:
    """The saved plan, with any further generations, or else a new one."""
    if bench.saved is not None:
        with files.reading(Path(folder.CONFIG)):
            plan = Plan.from_dict(bench.saved.plan or {})
        same = bench.saved.settings["generations"] == study.config.generations
        generations = study.config.generations or 0
        if generations <= plan.generations or (same and asked.generations is None):
            return plan
        seconds = plan.search_seconds * (generations - plan.generations) / (plan.generations + 1)
        budget = study.config.time_budget
        return dataclasses.replace(
            plan, generations=generations, search_seconds=seconds, budget=budget
        )

    def planned(on_all: bool) -> Plan:
        market = survey(study, children(study.config), on_all=on_all)
        return make_plan(
            asked, dataclasses.replace(market, spent=bench.elapsed(), searches=searches)
        )

    plan = planned(on_all=False)  # A hopeless budget is refused here, before the longer trial.
    if plan.budget is not None and study.development.train.nnz > LARGE_PAIRS:
        plan = planned(on_all=True)
    return Plan.from_dict(hosts.from_leader(plan.to_dict()))


def _announce(progress: Progress, study: Study, plan: Plan) -> None:
    progress.say(
        f"Plan: population {plan.population}, generations {plan.generations}, about "
        f"{duration(plan.search_seconds)}; then about {duration(plan.ending_seconds)} for the "
        f"{'verdict' if study.config.verdict else 'finalists'}."
    )
    if plan.budget is not None and study.config.time_budget is None:
        progress.notice(
            f"The whole plan would take longer, so this run keeps to {duration(plan.budget)}. A "
            "larger --time_budget buys more."
        )
    if plan.share < 1:
        progress.notice(f"The search loop trains on {plan.share:.0%} of the users.")
    thrift, pairs = plan.thrift, study.development.held_out
    cuts = [
        (thrift.share < 1, f"tuning on {thrift.share:.0%} of the users"),
        (thrift.finalists < study.config.finalists, f"{thrift.finalists} of the finalists"),
        (
            study.config.verdict and study.training.seeds is None and thrift.seeds < Thrift().seeds,
            f"{thrift.seeds} seeds",
        ),
        (thrift.epochs < 1, f"{100 * thrift.epochs:.2g}% of the recipe's most epochs"),
        (
            (thrift.judged or pairs.shape[0]) < pairs.shape[0],
            f"at most {thrift.judged} users scored",
        ),
    ]
    if reduced := [text for applies, text in cuts if applies]:
        progress.notice(f"Reduced to fit the time budget: {', '.join(reduced)}.")
