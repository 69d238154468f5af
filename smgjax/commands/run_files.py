"""The TREC run files of a command that has scored test queries."""

from collections.abc import Mapping, Sequence

from smgjax.commands.workbench import Workbench
from smgjax.datasets.dataset import Dataset
from smgjax.datasets.holdout import Holdout
from smgjax.ranking.measures import judged_users
from smgjax.runs import trec
from smgjax.runs.trec import Ranked
from smgjax.training import references
from smgjax.training.judging import make_ranker
from smgjax.training.setup import Setup
from smgjax.verdict.finals import Entry
from smgjax.verdict.records import Evaluation


def rankings(
    setup: Setup, final: Holdout, entries: Sequence[Entry], others: Sequence[Evaluation]
) -> dict[str, Ranked]:
    """By name, those of the entries that kept a model, and of the reference models."""
    if not final.by_query:
        return {}
    depth, queries = max(setup.k, trec.DEPTH), judged_users(final.held_out)
    found = {
        each.metric: references.retrieve(each.metric, final, depth) for each in others if each.test
    }
    kept = [(e.candidate, e.tested[0].model) for e in entries if e.tested and e.tested[0].model]
    if kept:
        ranker = make_ranker(setup, final, depth)
        found |= {each.name: ranker(each.metric, model) for each, model in kept if model}
    return {name: (queries, ranking) for name, ranking in found.items()}


def write_run_files(
    bench: Workbench, dataset: Dataset, named: Mapping[str, Sequence[Ranked]]
) -> dict[str, str]:
    """Each name's file, which has a part for each fold."""
    if bench.folder is None or not named:
        return {}
    if trec.has_spaces(dataset):
        bench.progress.notice("No TREC run files are written: an id has a space in it.")
        return {}
    return {name: trec.write_run(bench.folder, name, dataset, named[name]) for name in named}
