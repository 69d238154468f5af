"""A signal's trial, as a search or an evaluation gets it."""

import dataclasses
import math

from smgjax.metrics import operators as op
from smgjax.metrics.language import PAPER
from smgjax.training.config import ComputeConfig, TrainingConfig
from smgjax.training.jobs import Job, fit_all
from smgjax.training.population import make_fit
from smgjax.training.setup import set_up


def setup_for(holdout, k):
    return set_up(holdout, TrainingConfig(k=k), ComputeConfig(), PAPER)


def judged(name, holdout, k, deadline=math.inf, **settings):
    setup = setup_for(holdout, k)
    usual = setup.candidate(op.named(name))
    candidate = dataclasses.replace(usual, settings=(*(dict(usual.settings) | settings).items(),))
    job = Job(candidate, 0, 1, keep=frozenset({"per_user", "model"}), deadline=deadline)
    return fit_all(make_fit(setup, holdout, 1), [job])[0]
