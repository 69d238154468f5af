"""`smgjax evaluate --from_run`: a trained model on another collection, with nothing trained."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from smgjax.commands.references import tested_reference
from smgjax.commands.workbench import Workbench
from smgjax.datasets.config import DataConfig
from smgjax.datasets.dataset import Dataset
from smgjax.datasets.holdout import Holdout
from smgjax.datasets.parts import Vectors
from smgjax.errors import SmgjaxError
from smgjax.metrics import operators as op
from smgjax.metrics.printing import to_text
from smgjax.metrics.tracing import initial_params
from smgjax.metrics.tree import Tree
from smgjax.ranking.full import Model
from smgjax.serving.served import Served
from smgjax.training import references
from smgjax.training.jobs import Job, Outcome
from smgjax.training.judging import make_judge
from smgjax.training.setup import Setup
from smgjax.verdict.finals import Entry
from smgjax.verdict.records import Evaluation

_OF_TEXT_MODEL = ("text_model", "query_prompt", "document_prompt")


def with_text_model(served: Served, reading: DataConfig) -> DataConfig:
    """The run's text model and its prompts, apart from any prompt that is given."""
    unset = (name for name in _OF_TEXT_MODEL if getattr(reading, name) is None)
    return dataclasses.replace(
        reading, **{name: getattr(served.saved.inputs, name) for name in unset}
    )


def encoded_by(served: Served, dataset: Dataset) -> Dataset:
    """The data with the vectors that the model would see."""
    inputs = served.saved.inputs
    if not dataset.by_query or not served.saved.retrieval:
        raise SmgjaxError("--from_run takes a run on queries to other queries, and not a log.")
    vectors, texts = dataset.vectors, dataset.texts
    if inputs.towers:
        if texts is None:
            raise SmgjaxError("The run's encoder reads text, and this data has none.")
        documents = inputs.of_texts(texts.documents, queries=False)
        vectors = Vectors(inputs.of_texts(texts.queries), documents)
    width = served.saved.model.items.shape[1]
    if vectors is None or vectors.width != width:
        found = "none" if vectors is None else f"vectors of {vectors.width}"
        raise SmgjaxError(
            f"The run's formula takes vectors of {width} dimensions, and this data has {found}. "
            "Give --query_vectors and --document_vectors from the same model."
        )
    return dataclasses.replace(dataset, vectors=vectors)


def tested_queries(dataset: Dataset) -> Holdout:
    """The test queries that came with the data, or else every query."""
    if (grades := dataset.grades) is None:
        return dataset.final()
    return dataset.holdout(csr_array(grades.shape, dtype=np.float32), grades)


def transferred(
    bench: Workbench, served: Served, setup: Setup, final: Holdout, metrics: Sequence[Tree | str]
) -> tuple[list[Entry], list[Evaluation]]:
    """The first metric is the run's, as it was trained. Other formulas are as they are written."""
    assert final.vectors is not None
    vectors: tuple = final.vectors.arrays
    if served.tree.reads(op.POPULARITY) and not final.train.nnz:
        bench.progress.notice("Every query is tested here, so each document's popularity is 0.")
    judge, entries = make_judge(setup, final), []
    for tree in (each for each in metrics if isinstance(each, Tree)):
        own = tree is served.tree
        params = served.saved.model.scorer_params if own else initial_params(setup.dimensions, tree)
        model = Model(vectors[0], vectors[1], params)
        job = Job(dataclasses.replace(setup.candidate(tree), metric=tree), 0, 0)
        per_user = judge(job, model)
        means = {name: float(each.mean()) for name, each in (per_user or {}).items()} or None
        learned = served.printed if own else to_text(tree)
        outcome = Outcome("ok" if means else "diverged", 0, means, learned, model=model)
        entries.append(Entry(job.candidate, [outcome], [outcome]))
    others = []
    for name in (each for each in metrics if isinstance(each, str)):
        if name not in references.suited(final):
            raise SmgjaxError(
                f"With --from_run nothing is trained, so --baseline={name} is not run."
            )
        others.append(tested_reference(bench, Evaluation(name, "ok"), final, setup.k)[0])
    return entries, others
