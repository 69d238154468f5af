"""Rankings as TREC run files, from which trec_eval computes the figures that smgjax reports."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from smgjax.blending.jobs import to_blend
from smgjax.datasets.dataset import Dataset
from smgjax.datasets.holdout import Holdout
from smgjax.metrics.blends import is_blend
from smgjax.ranking.full import Ranking
from smgjax.ranking.measures import RUN_DEPTH, judged_users
from smgjax.runs import files
from smgjax.training.jobs import Trial
from smgjax.training.judging import top_items
from smgjax.training.setup import Setup

Ranked = tuple[NDArray[np.integer], Ranking]
"""Some queries, and their ranking."""


def ranking(setup: Setup, final: Holdout, tested: Trial) -> Ranked | None:
    """None on a log, or if the trial has kept no model."""
    if not final.by_query or tested.model is None:
        return None
    queries, depth = judged_users(final.held_out), max(setup.k, RUN_DEPTH)
    if is_blend(tested.tree):
        blend = to_blend(tested.tree, tested.model)
        return queries, blend.top(blend.histories[queries], final.excluded[queries], depth)
    return queries, top_items(setup, final, tested.tree, tested.model, depth)


def has_spaces(dataset: Dataset) -> bool:
    """Whether an id would break a line of the format, which has no quoting."""
    ids = (*dataset.user_ids.tolist(), *dataset.item_ids.tolist())
    return any(len(each.split()) != 1 for each in ids)


def write_run(run: Path, name: str, dataset: Dataset, parts: Sequence[Ranked]) -> str:
    """Gives the file's place in the run folder."""
    place = f"trec/{name}.run"
    with files.writing(run / place):
        (run / place).parent.mkdir(exist_ok=True)
    with files.replacing(run / place) as stream:
        for queries, ranking in parts:
            for query, items, scores in zip(queries, *ranking[:2], strict=True):
                own = items >= 0
                found = zip(dataset.item_ids[items[own]], _falling(scores[own]), strict=True)
                stream.writelines(
                    f"{dataset.user_ids[query]} Q0 {item} {rank} {score:.9g} {name}\n".encode()
                    for rank, (item, score) in enumerate(found, 1)
                )
    return place


def _falling(scores: NDArray[np.floating]) -> list[float]:
    """With no tie left in single precision, since trec_eval would settle it in its own way."""
    lowered = [np.inf]
    for score in scores.tolist():
        step = max(abs(score) * 2**-22, 1e-9)
        lowered.append(min(score, lowered[-1] - step))
    return lowered[1:]
