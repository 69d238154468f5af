"""The reference models in a run: tuned on validation, and then scored on the test pairs."""

import dataclasses

import numpy as np
from numpy.typing import NDArray

from smgjax.commands.workbench import Workbench
from smgjax.datasets.holdout import Holdout
from smgjax.runs.identity import cold_rule
from smgjax.training import references
from smgjax.verdict.records import Evaluation


def tuned_reference(
    bench: Workbench, name: str, development: Holdout, k: int, fold: int = 0
) -> Evaluation:
    if reason := bench.checkpoint.once(
        f"{name}/fits", lambda: references.obstacle(name, development)
    ):
        return skipped(bench, name, reason)
    settings, measures = bench.checkpoint.once(
        _key(name, fold, "tuned", development), lambda: references.tune(name, development, k)
    )
    return Evaluation(name, "ok", {**settings}, measures)


def _key(name: str, fold: int, stage: str, holdout: Holdout) -> str:
    return "/".join([name, str(fold), stage, *cold_rule(holdout)])


def skipped(bench: Workbench, name: str, reason: str) -> Evaluation:
    bench.progress.notice(f"{name} is skipped: {reason}.")
    return Evaluation(name, "skipped", note=reason)


def tested_reference(
    bench: Workbench, tuned: Evaluation, final: Holdout, k: int, fold: int = 0
) -> tuple[Evaluation, NDArray[np.float64] | None]:
    """The evaluation with its test means, and the NDCG of each user."""
    if tuned.status != "ok":
        return tuned, None

    def score() -> dict[str, list[float]]:
        settings = {name: float(value) for name, value in tuned.settings.items()}
        per_user = references.judge(tuned.metric, settings, final, k)
        return {name: values.tolist() for name, values in per_user.items()}

    per_user = bench.checkpoint.once(_key(tuned.metric, fold, "tested", final), score)
    means = {name: float(np.mean(values)) for name, values in per_user.items()}
    return dataclasses.replace(tuned, test=means, seeds=1), np.array(per_user[f"ndcg@{k}"])
