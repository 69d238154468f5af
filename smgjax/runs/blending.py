"""A blend search in its run folder: from the journal, through the scheduler, to the files."""

import dataclasses
import itertools

from smgjax.blending.jobs import to_model
from smgjax.datasets.dataset import Dataset
from smgjax.kernels import sparse
from smgjax.ranking.measures import judged_users
from smgjax.runs.history import History
from smgjax.runs.model import of_blend, to_saved, write_model
from smgjax.runs.results import SearchResult, Seconds
from smgjax.runs.run import Run
from smgjax.searching.blend.study import BlendStudy
from smgjax.verdict.blend_conclusion import conclude
from smgjax.verdict.blend_selection import BlendSelection
from smgjax.verdict.folds import Differences

_SHORT_STAGE = 2.0


def search_fold(
    study: BlendStudy, dataset: Dataset, run: Run, end: float, folds: int
) -> tuple[SearchResult, Differences | None]:
    """The result is not written yet, since other folds may add to its verdict."""
    plan = {"population": study.sizes[0], "generations": 0, "open_ended": True}
    run.begin(plan | {"named_encoder": study.named_encoder})
    run.progress.quiet_for = _SHORT_STAGE
    final, history, steps = dataset.final(), History(run), itertools.count()
    selection = BlendSelection(
        study,
        run.scheduler("blend", study.budget / folds, end),
        record=lambda trials: history.add_step(next(steps), trials),
        test_size=(final.train.nnz, len(judged_users(final.held_out))),
    )
    with sparse.kernels(study.route.has_kernels):
        try:
            with run.timing("search"):
                choice = selection.run()
        finally:
            history.write()
        selection.fits.forget()
        found = conclude(selection, choice, final)
        if run.folder is not None:
            saved = to_saved(found.winner.metric, to_model(found.model), dataset, final)
            write_model(run.folder, of_blend(saved, found.model, dataset))
    queries = judged_users(final.held_out)
    run.write_run_files(dataset, {name: [(queries, x)] for name, x in found.rankings.items()})
    searched = run.checkpoint.once("searched", lambda: run.seconds("search"))
    result = SearchResult(
        winner=found.winner,
        verdict=found.verdict,
        finalists=(),
        contenders=found.contenders,
        references=found.references,
        trained=sum(trial.status != "unfinished" for trial in history.trials),
        borrowed=run.checkpoint.borrowed,
        seconds=Seconds(searched, run.seconds("total")),
        progress=history.summary(),
        surrogate=None,
        data=dataset.name,
        synthetic=dataset.synthetic,
        route=study.route,
        notices=(),
        out=run.out,
        blend=found.facts,
    )
    verdict = result.verdict if study.asked.verdict else None
    return dataclasses.replace(result, verdict=verdict), found.differences
