"""Telling whether a last training, which no validation watches, has learned its own pairs."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from smgjax.datasets.holdout import Holdout
from smgjax.models.losses import NONE
from smgjax.ranking.cold import by_popularity
from smgjax.ranking.full import Model
from smgjax.ranking.measures import ideal_gains, judged_users, measure
from smgjax.training.jobs import Fit, Job, Trial
from smgjax.training.judging import make_judge
from smgjax.training.setup import Setup
from smgjax.training.subsets import limit_eval_users

_USERS = 256
_STANDARD_ERRORS = 3


def own_pairs(holdout: Holdout) -> Holdout:
    """The same training, scored on the training pairs of a few users, with nothing hidden."""
    return limit_eval_users(
        dataclasses.replace(holdout, held_out=holdout.train, repeats=True), _USERS
    )


def has_collapsed(
    found: NDArray[np.float64], chance: NDArray[np.float64], popular: NDArray[np.float64]
) -> bool:
    """Whether the NDCG on users' own pairs is nearer to chance than to that of the popular items.

    Where no item is popular those two are one, so it must also be clear of chance, as far as there
    is room above it.
    """
    lead = found - chance
    noise = min(_STANDARD_ERRORS * lead.std() / len(lead) ** 0.5, (1 - chance.mean()) / 4)
    return bool(lead.mean() < max((popular - chance).mean() / 2, noise) - 1e-9)


def marking_collapses(fit: Fit, setup: Setup, holdout: Holdout) -> Fit:
    """Sets `collapsed` on the last trainings: those that keep each user's score, or a model."""
    check = functools.cache(lambda: _check(setup, holdout))

    def is_checked(job: Job) -> bool:
        # With no loss, only an autoencoder of a log learns from the pairs.
        idle = job.candidate.loss == NONE.name and (setup.frozen or holdout.by_query)
        return bool(job.keep & {"per_user", "model"}) and not idle and not job.candidate.signal

    def marked(jobs: Sequence[Job]) -> Iterator[tuple[int, Trial]]:
        with_models = [
            dataclasses.replace(job, keep=job.keep | {"model"}) if is_checked(job) else job
            for job in jobs
        ]
        for index, trial in fit(with_models):
            if is_checked(job := jobs[index]) and (model := trial.model) is not None:
                kept = model if "model" in job.keep else None
                trial = dataclasses.replace(trial, model=kept, collapsed=check()(job, model))
            yield index, trial

    return marked


def _check(setup: Setup, holdout: Holdout) -> Callable[[Job, Model], bool]:
    own, k, name = own_pairs(holdout), setup.k, f"ndcg@{setup.k}"
    judge, relevant = make_judge(setup, own), own.held_out[judged_users(own.held_out)]
    items = relevant.shape[1]
    discounts = 1 / np.log2(np.arange(min(k, items)) + 2)
    chance = np.diff(relevant.indptr) / items * discounts.sum() / ideal_gains(relevant, k)
    top = np.tile(by_popularity(own.train)[:k], (relevant.shape[0], 1))
    # A formula over given vectors has no way to learn which items are popular.
    popular = chance if setup.frozen else measure(top, relevant, k)[name]

    def collapsed(job: Job, model: Model) -> bool:
        found = judge(job, model)
        return found is None or has_collapsed(found[name], chance, popular)

    return collapsed
