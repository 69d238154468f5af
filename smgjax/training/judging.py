"""Ranking a holdout's items with a trained model, and scoring that on its held-out pairs."""

from collections.abc import Callable
from typing import Protocol

import jax
import numpy as np

from smgjax.datasets.holdout import Holdout
from smgjax.errors import SmgjaxError
from smgjax.metrics.tree import Tree
from smgjax.models.interactions import item_features
from smgjax.models.scorer import Scorer
from smgjax.ranking import cold, device_measures
from smgjax.ranking.full import Catalogue, Model, Ranking, rank, ranked_blocks, to_catalogue
from smgjax.ranking.measures import PerUser, ideal_gains, judged_users, measure
from smgjax.training.jobs import Job
from smgjax.training.setup import Setup


class Judge(Protocol):
    def __call__(self, job: Job, model: Model, scorer: Scorer | None = None) -> PerUser | None:
        """None if a score is not finite. Without a scorer, it is the setup's for that metric."""


def _catalogue(setup: Setup, holdout: Holdout) -> Catalogue:
    lexical = holdout.lexical if setup.reads_lexical else None
    features = item_features(holdout.train)
    return to_catalogue(holdout.excluded, features, holdout.ranked, lexical, holdout.copies)


def make_ranker(
    setup: Setup, holdout: Holdout, k: int | None = None
) -> Callable[[Tree | str, Model], Ranking]:
    """The top K of each user who has a held-out item, as they would be served."""
    k, catalogue, blocks = k or setup.k, _catalogue(setup, holdout), setup.route.blocks()
    as_served = cold.as_served(holdout, setup.encoder, k)

    def ranker(metric: Tree | str, model: Model) -> Ranking:
        _, scorer = setup.model(metric)
        return as_served(lambda users: rank(scorer, metric, model, catalogue, users, k, blocks))

    return ranker


def make_judge(setup: Setup, holdout: Holdout) -> Judge:
    """Under `vmap` it measures on the device, unless each user's figures are kept for a test."""
    users, k, mrr = judged_users(holdout.held_out), setup.k, holdout.by_query
    if not len(users):
        raise SmgjaxError("No pair is held out, so nothing can be scored. The data is too small.")
    relevant, warm = holdout.held_out[users], cold.warm_among_judged(holdout, setup.encoder)
    popular = np.tile(cold.by_popularity(holdout.train)[:k], (int(np.sum(~warm)), 1))
    of_cold = measure(popular, relevant[~warm], k, mrr=mrr)
    users, relevant = users[warm], relevant[warm]
    ideal, catalogue = ideal_gains(relevant, k), _catalogue(setup, holdout)
    ranked = catalogue, users, k, setup.route.blocks()
    in_step = setup.route.schedule == "vmap" and len(users) > 0
    relevance = device_measures.to_relevance(holdout.held_out, k) if in_step else None

    def on_host(scorer: Scorer, job: Job, model: Model) -> tuple[PerUser, bool]:
        top = rank(scorer, job.candidate.metric, model, *ranked)
        return measure(top.items, relevant, k, ideal, mrr=mrr), top.finite

    def on_device(scorer: Scorer, job: Job, model: Model) -> tuple[PerUser, bool]:
        parts = [
            (device_measures.measure(items, block, relevance, k=k, mrr=mrr), finite)
            for block, (items, _, finite) in ranked_blocks(
                scorer, job.candidate.metric, model, *ranked
            )
        ]
        found, finite = jax.tree.map(
            lambda *blocks: np.concatenate(blocks)[: len(users)], *jax.device_get(parts)
        )
        return found, bool(finite.all())

    def judge(job: Job, model: Model, scorer: Scorer | None = None) -> PerUser | None:
        measured = on_device if in_step and "per_user" not in job.keep else on_host
        of_warm, finite = measured(scorer or setup.model(job.candidate.metric)[1], job, model)
        per_user = {name: np.empty(len(warm)) for name in of_cold}
        for name, values in per_user.items():
            values[warm], values[~warm] = of_warm[name], of_cold[name]
        return per_user if finite else None

    return judge
