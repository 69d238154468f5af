"""`smgjax evaluate --from_run`: a trained model on another collection, with nothing trained."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from smgjax.datasets.config import DataConfig
from smgjax.datasets.dataset import Dataset
from smgjax.datasets.holdout import Holdout
from smgjax.datasets.parts import Vectors
from smgjax.errors import SmgjaxError
from smgjax.metrics import operators as op
from smgjax.metrics.blends import is_blend, signals_in
from smgjax.metrics.tracing import initial_params
from smgjax.metrics.tree import Tree
from smgjax.ranking.full import Model
from smgjax.runs import trec
from smgjax.serving.served import Served
from smgjax.training.jobs import Job, fit_all, scored
from smgjax.training.judging import make_judge
from smgjax.verdict import finals
from smgjax.verdict.evaluating import Evaluator
from smgjax.verdict.records import Evaluation

_OF_TEXT_MODEL = ("text_model", "query_prompt", "document_prompt")
_OF_JUDGEMENTS = ("popularity", "similar_queries", "co_relevance")


def with_text_model(served: Served, reading: DataConfig) -> DataConfig:
    """The run's text model and its prompts, apart from any prompt that is given."""
    inputs = served.saved.inputs
    own: Any = {name: getattr(inputs, name) for name in _OF_TEXT_MODEL}
    if len(inputs.text_models) > 1:
        columns = zip(*inputs.text_models.values(), strict=True)
        own = {n: None if None in x else x for n, x in zip(_OF_TEXT_MODEL, columns, strict=True)}
    return dataclasses.replace(reading, **{n: own[n] for n in own if getattr(reading, n) is None})


def encoded_by(served: Served, dataset: Dataset) -> Dataset:
    """The data with the vectors that the model would see."""
    inputs = served.saved.inputs
    if served.blend and not served.saved.retrieval:
        raise SmgjaxError(
            "--from_run takes a run on queries. This one is a blend, whose signals know only the "
            f"items of their own log. To fit it on this data, give --metric='{served.printed}'."
        )
    if not dataset.by_query or not served.saved.retrieval:
        raise SmgjaxError("--from_run takes a run on queries to other queries, and not a log.")
    if served.blend:
        return dataset
    if served.signal:
        raise SmgjaxError(f"The run's model is {served.tree}. Give that as --baseline instead.")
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
    evaluator: Evaluator, served: Served, dataset: Dataset, metrics: Sequence[Tree]
) -> list[tuple[Evaluation, trec.Ranked | None]]:
    """The first metric is the run's, as it was trained. Other formulas are as they are written."""
    setup, final = evaluator.setup, tested_queries(dataset)
    names = {leaf.operator.name for leaf in signals_in(served.tree)} & set(_OF_JUDGEMENTS)
    if names and not final.train.nnz:
        evaluator.progress.notice(
            f"Every query is tested here, so each document's {' and '.join(sorted(names))} is 0."
        )
    judge, found = make_judge(setup, final), []
    for tree in metrics:
        candidate, own = (
            dataclasses.replace(setup.candidate(tree), metric=tree),
            tree is served.tree,
        )
        job, signal = Job(candidate, 0, 1, keep=frozenset({"model"})), candidate.signal
        if op.is_named(tree) and (signal is None or signal.unsuited(final)):
            raise SmgjaxError(
                f"With --from_run nothing is trained, so --baseline={tree} is not run."
            )
        if signal or is_blend(tree):
            (trial,) = fit_all(evaluator.make_fit(setup, final, 1), [job])
        else:
            assert final.vectors is not None
            vectors: tuple = final.vectors.arrays
            params = (
                served.saved.model.scorer_params if own else initial_params(setup.dimensions, tree)
            )
            model = Model(vectors[0], vectors[1], params)
            trial = scored(job, 0, model, judge(job, model), served.printed if own else str(tree))
        evaluation = finals.evaluation([trial], [trial])
        evaluation = dataclasses.replace(evaluation, settings={}, validation=None)
        found.append((evaluation, trec.ranking(setup, final, trial)))
    return found
