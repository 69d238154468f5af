"""`smgjax search --method=blend`."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from smgjax.blending.encoders import encoder_leaf
from smgjax.blending.leaves import Leaf
from smgjax.commands.inputs import checked_blend
from smgjax.commands.report import leave_report
from smgjax.datasets.dataset import Dataset
from smgjax.errors import SmgjaxError
from smgjax.metrics import operators as op
from smgjax.metrics.blends import is_blend, signals_in
from smgjax.metrics.parsing import parse
from smgjax.progress import Progress
from smgjax.runs import blending, searching
from smgjax.runs.identity import digest, rows_digest
from smgjax.runs.inheritance import read_earlier
from smgjax.runs.results import SearchResult
from smgjax.runs.run import default_out, open_run, run_config
from smgjax.searching.blend.study import BlendStudy
from smgjax.searching.choosing import OF_THE_RACE, refuse_for_blend, refuse_taken_names


def search_blends(
    data: Any,
    dataset: Dataset,
    configs: tuple[Any, ...],
    given: Mapping[str, Any],
    out: Any,
    progress: Progress,
    began: float,
) -> SearchResult:
    """`configs` are those of the search, the reading, the training and the computing."""
    study, (asked, reading, training, compute) = _study(dataset, configs, given), configs
    for name in (name for name in OF_THE_RACE if given.get(name) is not None):
        progress.notice(f"--{name} has no effect on a blend.")
    starts = asked.start_from and digest(list(map(str, study.earlier)))
    described = vars(asked) | vars(training) | {"starts": starts, "rows": rows_digest(dataset)}
    wanted = run_config("search", data, dataset, reading, described)
    if out is None:
        encoder = [wanted.settings["encoder"]] * study.named_encoder
        out = default_out(wanted, *encoder, "blend", *filter(None, [asked.generations]))
    with open_run(wanted, out, compute, progress, began) as run:
        progress.say(f"Running on {study.route.describe()}. The run folder is {out}.")
        try:
            if saved := searching.finished_result(run, asked):
                for notice in saved.notices:
                    progress.notice(notice)
                return dataclasses.replace(saved, out=run.out)
            searching.refuse_hopeless(began, study.budget)
            end = searching.deadline(began, study.budget)
            return searching.finish(run, blending.search(run, study, dataset, end))
        except KeyboardInterrupt:
            progress.say(f"Interrupted. {progress.best}The same command resumes {out}.")
            raise
        finally:
            leave_report(run.folder, training.operators, progress)


def _study(dataset: Dataset, configs: tuple[Any, ...], given: Mapping[str, Any]) -> BlendStudy:
    """Whatever is wrong with the settings is refused here, before there is a folder."""
    asked, _, training, compute = configs
    refuse_for_blend(given)
    refuse_taken_names(training.operators)
    if dataset.by_query:
        raise SmgjaxError("--method=blend searches a log. On queries, leave --method out.")
    if named := given.get("encoder") is not None:
        encoder_leaf(training)
    against = None
    if asked.against is not None:
        against = parse(asked.against, training.operators)
        against = against if is_blend(against) else op.Z(against)
        against = checked_blend(against, training, given, compute)
    starts, previous = read_earlier(asked.start_from, training)
    earlier = [each.metric for each in starts if is_blend(each.metric)]
    previous = previous if previous and is_blend(previous) else None
    development = dataset.development()
    study = BlendStudy(asked, training, compute, development, named, against, earlier, previous)
    study.check()
    for tree in signals_in(against) if against else ():
        Leaf.of(tree, study.signals).refuse_unsuited(development)
    return study
