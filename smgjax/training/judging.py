"""Ranking a holdout's items with a candidate's model, and scoring that on its held-out pairs."""

from collections.abc import Callable

import jax
import numpy as np

from smgjax.datasets.holdout import Holdout
from smgjax.deadlines import Tick, unhurried
from smgjax.errors import SmgjaxError
from smgjax.metrics.tree import Tree
from smgjax.models.interactions import item_features
from smgjax.models.scorer import Scorer
from smgjax.ranking import cold, device_measures
from smgjax.ranking.full import Catalogue, Model, Ranking, rank, ranked_blocks, to_catalogue
from smgjax.ranking.measures import PerUser, ideal_gains, judged_users, measure
from smgjax.signals.contract import Signal
from smgjax.training.jobs import Job, signal_of
from smgjax.training.setup import Setup

Judge = Callable[..., PerUser | None]


def _catalogue(setup: Setup, holdout: Holdout, of_signals: bool) -> Catalogue:
    """A signal ranks every item, even where a formula ranks a shortlist."""
    lexical = holdout.lexical if setup.reads_lexical and not of_signals else None
    features, listed = item_features(holdout.train), None if of_signals else holdout.ranked
    return to_catalogue(holdout.excluded, features, listed, lexical, holdout.copies)


def _scorer(setup: Setup, metric: Tree) -> Scorer | Signal:
    return signal_of(metric) or setup.model(metric)[1]


def top_items(setup: Setup, holdout: Holdout, metric: Tree, model: Model, k: int) -> Ranking:
    """The top K of each user who has a held-out item, as they would be served."""
    is_signal, blocks = signal_of(metric) is not None, setup.route.blocks()
    scorer, catalogue = _scorer(setup, metric), _catalogue(setup, holdout, is_signal)
    as_served = cold.as_served(holdout, None if is_signal else setup.encoder, k)
    return as_served(lambda users: rank(scorer, metric, model, catalogue, users, k, blocks))


def make_judge(setup: Setup, holdout: Holdout, *, of_signals: bool = False) -> Judge:
    """Under `vmap` it measures on the device, unless each user's figures are kept for a test."""
    users, k, mrr = judged_users(holdout.held_out), setup.k, holdout.by_query
    if not len(users):
        raise SmgjaxError("No pair is held out, so nothing can be scored. The data is too small.")
    relevant = holdout.held_out[users]
    warm = cold.warm_among_judged(holdout, None if of_signals else setup.encoder)
    popular = np.tile(cold.for_strangers(holdout)[:k], (int(np.sum(~warm)), 1))
    of_cold = measure(popular, relevant[~warm], k, mrr=mrr)
    users, relevant = users[warm], relevant[warm]
    ideal, catalogue = ideal_gains(relevant, k), _catalogue(setup, holdout, of_signals)
    ranked = catalogue, users, k, setup.route.blocks()
    in_step = setup.route.schedule == "vmap" and len(users) > 0 and not of_signals
    relevance = device_measures.to_relevance(holdout.held_out, k) if in_step else None

    def on_host(
        scorer: Scorer | Signal, job: Job, model: Model, tick: Tick
    ) -> tuple[PerUser, bool]:
        top = rank(scorer, job.candidate.metric, model, *ranked, tick)
        return measure(top.items, relevant, k, ideal, mrr=mrr), top.finite

    def on_device(scorer: Scorer | Signal, job: Job, model: Model, _: Tick) -> tuple[PerUser, bool]:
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

    def judge(
        job: Job, model: Model, scorer: Scorer | None = None, tick: Tick = unhurried
    ) -> PerUser | None:
        """None if a score is not finite. Without a scorer, it is the setup's for that metric."""
        measured = on_device if in_step and "per_user" not in job.keep else on_host
        of_warm, finite = measured(scorer or _scorer(setup, job.candidate.metric), job, model, tick)
        per_user = {name: np.empty(len(warm)) for name in of_cold}
        for name, values in per_user.items():
            values[warm], values[~warm] = of_warm[name], of_cold[name]
        return per_user if finite else None

    return judge
