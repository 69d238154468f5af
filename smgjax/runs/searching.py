"""A search in its run folder: from the saved state, through the scheduler, to the files."""

import dataclasses
import math
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from smgjax.datasets.dataset import Dataset
from smgjax.errors import SmgjaxError
from smgjax.ranking.measures import judged_users
from smgjax.runs import files, folder, trec
from smgjax.runs.history import History
from smgjax.runs.model import has_model, to_saved, write_model
from smgjax.runs.results import SearchResult, Seconds, with_cold_notice
from smgjax.runs.run import Run
from smgjax.searching.config import SearchConfig
from smgjax.searching.search import Search
from smgjax.searching.study import Study
from smgjax.training import hosts, recipes
from smgjax.training.jobs import Trial
from smgjax.verdict.conclusion import conclude
from smgjax.verdict.evaluating import check_validation
from smgjax.verdict.folds import Differences
from smgjax.verdict.selection import Selection

_OUTSIDE, _OUTSIDE_SHARE = 2.0, 0.05
"""Seconds, and a budget's share at most, for the report and for stopping Python."""
_CHEAPEST_ANSWER = 1.0


def deadline(began: float, budget: float | None) -> float:
    """When a command that began then must have finished its trainings."""
    return began + budget - min(_OUTSIDE, _OUTSIDE_SHARE * budget) if budget else math.inf


def finished_result(run: Run, asked: SearchConfig) -> SearchResult | None:
    """The saved result, if this very search has been completed before and is all there.

    Without a sound model, the search is replayed from its checkpoint, and writes one.
    """
    if run.saved is None:
        return None
    plan, wanted = _plan(run), asked.completed().generations or 0
    run.begin(run.saved.plan)
    same = run.saved.settings["generations"] == wanted and asked.generations is None
    same |= asked.method == "blend"
    done = run.checkpoint.read("finished") == [plan["generations"]]
    done, found, place = done and (same or wanted <= plan["generations"]), None, run.folder
    if done and place and (place / folder.RESULT).exists() and has_model(place):
        found = with_cold_notice(SearchResult.read(place), run.config.data).to_dict()
    found = hosts.from_leader(found)
    return None if found is None else SearchResult.from_dict(found)


def refuse_hopeless(began: float, budget: float | None) -> None:
    """Called once the data has been read."""
    spent = hosts.from_leader(time.monotonic() - began) + _CHEAPEST_ANSWER
    if budget is not None and spent > budget:
        raise SmgjaxError(
            f"--time_budget={budget:g} is too small for any answer. The least that would do here "
            f"is about --time_budget={math.ceil(1.5 * spent + _OUTSIDE)}."
        )


def search_fold(
    study: Study, dataset: Dataset, run: Run, end: float, folds: int
) -> tuple[SearchResult, Differences | None]:
    """The result is not written yet, since other folds may add to its verdict."""
    history, selection = _scheduled(run, study, dataset, end, folds)
    study, search = selection.study, selection.search
    plan = {name: getattr(study.config, name) for name in ("population", "generations")}
    run.begin(plan | {"open_ended": study.open_ended, "recipe": study.recipe_revision})
    check_validation(study.setup, study.development, run.progress)
    try:
        selection.run()
    finally:
        history.write()
    found = conclude(selection, dataset.final())
    _write_files(run, study, dataset, found.tested)
    if run.folder is not None and search.findings and search.findings.arrays:
        files.write_arrays(run.folder / folder.SURROGATE, search.findings.arrays)
    searched = run.checkpoint.once(
        f"searched/{study.last_generation}", lambda: run.seconds("search")
    )
    result = SearchResult(
        winner=found.winner,
        verdict=found.verdict,
        finalists=found.finalists,
        contenders=found.contenders,
        references=found.references,
        trained=sum(trial.trained for trial in search.trials),
        borrowed=run.checkpoint.borrowed,
        seconds=Seconds(searched, run.seconds("total")),
        progress=history.summary(),
        surrogate=None if search.findings is None else dict(search.findings.facts),
        data=dataset.name,
        synthetic=dataset.synthetic,
        route=study.search_setup.route,
        notices=(),
        out=run.out,
    )
    return result, found.differences


def replay(study: Study, dataset: Dataset, run: Run, end: float, folds: int) -> None:
    """Shows that a user's proposer is the one that ran here, or refuses."""
    _scheduled(run, study, dataset, end, folds)[1].run()


def _scheduled(
    run: Run, study: Study, dataset: Dataset, end: float, folds: int
) -> tuple[History, Selection]:
    revision = _plan(run).get("recipe", 1) if run.saved else recipes.REVISION
    study = dataclasses.replace(study, recipe_revision=revision)
    budget, final = study.budget and study.budget / folds, dataset.final()
    scheduler = run.scheduler(str(study.last_generation), budget, end)
    history = History(run, study)
    search = Search(study, scheduler, history.add, lambda: run.timing("search"))
    test_size = final.train.nnz, len(judged_users(final.held_out))
    return history, Selection(study, scheduler, search, test_size, folds)


def finish(run: Run, result: SearchResult) -> SearchResult:
    """The plan then has the generations that the result has, which tells it from a longer one's."""
    plan = {**(run.config.plan or {}), "generations": result.progress.planned}
    seconds = Seconds(result.seconds.search, run.seconds("total"))
    result = dataclasses.replace(result, seconds=seconds, notices=tuple(run.progress.notices))
    if run.folder is not None:
        folder.write_config(run.folder, dataclasses.replace(run.config, plan=plan))
    run.finish(result.to_dict(), plan["generations"])
    return result


def _plan(run: Run) -> Mapping[str, Any]:
    assert run.saved is not None
    with files.reading(Path(folder.CONFIG)):
        plan = run.saved.plan or {}
        return {**plan, "generations": int(plan["generations"])}


def _write_files(run: Run, study: Study, dataset: Dataset, tested: Mapping[str, Trial]) -> None:
    winner, final = tested["winner"], dataset.final()
    if run.folder is not None and winner.model is not None:
        encoder = None if winner.candidate.signal else study.setup.encoder
        saved = to_saved(winner.candidate.name, winner.model, dataset, final, encoder)
        write_model(run.folder, saved)
    rankings = {name: trec.ranking(study.setup, final, each) for name, each in tested.items()}
    run.write_run_files(dataset, {name: [each] for name, each in rankings.items() if each})
