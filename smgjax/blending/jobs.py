"""Blends among the jobs of `evaluate` and `fit`, and what a user's text for one stands for."""

import dataclasses
import functools
import time
from collections.abc import Iterator, Sequence

import numpy as np

from smgjax.blending.encoders import all_signals
from smgjax.blending.leaves import Leaf, Signals
from smgjax.blending.model import Blend
from smgjax.blending.scoring import Fits, Scoring
from smgjax.datasets.holdout import Holdout
from smgjax.errors import SmgjaxError
from smgjax.kernels import sparse
from smgjax.metrics import operators as op
from smgjax.metrics.blends import is_blend, signals_in, with_vectors_of
from smgjax.metrics.tracing import initial_params
from smgjax.metrics.tree import Depends, Tree
from smgjax.ranking.full import Model
from smgjax.signals.contract import UnfitError
from smgjax.training.config import ComputeConfig, TrainingConfig
from smgjax.training.jobs import Fit, Job, Pace, Trial, scored
from smgjax.training.setup import Setup


def resolved(tree: Tree, signals: Signals, source: Tree | None = None) -> Tree:
    """A blend with its settings checked, and with its bare `u` and `v` given a signal.

    That is `source`, or else `dense` among signals for queries, or WALS. Other trees are as before.
    """
    if not is_blend(tree):
        return tree
    if Depends.LEARNED in tree.depends:
        raise SmgjaxError(
            f"{tree} reads signals, so it is not trained. Write numbers in place of `learned` and "
            "`weights`, or let `smgjax search` find them."
        )
    if any(node.operator in (op.U, op.V, op.ONES) for _, node in tree.walk()):
        of_queries = any(map(tree.reads, [op.LEXICAL, *map(op.signal, op.QUERY_SIGNALS)]))
        tree = with_vectors_of(tree, source or op.signal("dense" if of_queries else "wals")())
    if not [Leaf.of(each, signals) for each in signals_in(tree)]:
        raise SmgjaxError(f"{tree} gives every item the same score, so it cannot rank.")
    return tree


def to_model(blend: Blend) -> Model:
    """A blend has no vectors of its own, so they are a column of zeros."""
    sizes = len(blend.histories), blend.histories.width
    users, items = (np.zeros((rows, 1), np.float32) for rows in sizes)
    return Model(users, items, initial_params(1), signal=blend.to_arrays())  # type: ignore[arg-type]


def to_blend(tree: Tree, model: Model) -> Blend:
    """It ranks, and is not fitted again, so no flag of training matters."""
    signals = all_signals(TrainingConfig(), ComputeConfig())
    return Blend.from_arrays(tree, model.signal or {}, signals)


def with_blends(fit: Fit, setup: Setup, holdout: Holdout, signals: Signals) -> Fit:
    """Blends share their signals' fits. One that cannot be had on this data is rejected."""
    scoring = functools.cache(lambda: Scoring(Fits(holdout, signals), holdout.held_out, setup.k))

    def one(job: Job) -> Trial:
        try:
            began, blend = time.perf_counter(), scoring().fits.blend(job.candidate.metric)
        except UnfitError as error:
            return Trial(job.candidate, "rejected", note=str(error).rstrip("."))
        fitted, top = time.perf_counter(), scoring().top(blend)
        per_user = scoring().measures(top.items) if top.finite else None
        trial = scored(job, 1, to_model(blend), per_user, job.candidate.name)
        return dataclasses.replace(trial, pace=Pace(fitted - began, time.perf_counter() - fitted))

    def both(jobs: Sequence[Job]) -> Iterator[tuple[int, Trial]]:
        others = [index for index, job in enumerate(jobs) if not is_blend(job.candidate.metric)]
        for index in sorted({*range(len(jobs))} - {*others}):
            with sparse.kernels(setup.route.has_kernels):
                trial = one(jobs[index])
            yield index, trial
        for place, trial in fit([jobs[index] for index in others]) if others else ():
            yield others[place], trial

    return both
