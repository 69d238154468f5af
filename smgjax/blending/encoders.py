"""A trained encoder's vectors as a signal, such as `lightgcn(dot(u, v), epochs=40, rate=0.02)`."""

import dataclasses
from typing import Any

import numpy as np

from smgjax.blending.leaves import Signals
from smgjax.metrics import language
from smgjax.metrics import operators as op
from smgjax.metrics.blends import with_settings
from smgjax.metrics.scaling import DOT, scaled, split_scale
from smgjax.metrics.tree import Tree
from smgjax.models.encoder import Encoder
from smgjax.models.losses import LOSSES
from smgjax.signals import linear
from smgjax.signals.contract import (
    Arrays,
    Cost,
    Observed,
    Setting,
    Signal,
    Size,
    UnfitError,
    needs_history,
)
from smgjax.signals.registry import SIGNALS
from smgjax.training.config import ComputeConfig, TrainingConfig
from smgjax.training.jobs import Job, Trial, fit_all
from smgjax.training.population import make_fit
from smgjax.training.setup import set_up
from smgjax.training.subsets import limit_eval_users

USUAL_EPOCHS = 60

_SETTINGS = {
    name: Setting(default, bounds, tuned=False)
    for name, (default, bounds) in {
        "dimensions": (64, (1, 4096)),
        "layers": (3, (0, 16)),
        "loss": (None, tuple(LOSSES)),
        "scale": (1.0, (1e-6, 1e6)),
        "rate": (None, (1e-12, 1e30)),
        "l2": (None, (0.0, 1e30)),
        "epochs": (USUAL_EPOCHS, (1, 10**6)),
        "seed": (0, (0, 2**32 - 1)),
    }.items()
}
"""Without a value, the loss, the rate and the L2 strength are the recipe's."""


def all_signals(training: TrainingConfig, compute: ComputeConfig) -> Signals:
    """The built-in ones. An encoder is trained as the flags say, where its leaf does not."""
    return SIGNALS | {name: _signal(name, training, compute) for name in op.ENCODER_SIGNALS}


def encoder_leaf(training: TrainingConfig, trial: Trial | None = None) -> Tree:
    """The signal of the config's encoder: as a trial trained it, or else as the config would."""
    name = "encoder" if isinstance(training.encoder, Encoder) else training.encoder
    if name not in op.ENCODER_SIGNALS:
        known = ", ".join(op.ENCODER_SIGNALS[:-1])
        raise UnfitError(f"Signals are blended with one of {known} or your own, not with {name}.")
    found = {each: getattr(training, each, None) for each in _SETTINGS}
    if trial is not None:
        found |= {each: getattr(trial.candidate, each) for each in ("loss", "rate", "l2")}
        found |= {"scale": split_scale(trial.tree)[0], "epochs": trial.epochs}
    if not isinstance(training.loss, str | None):
        found["loss"] = None
    unusual = {n: x for n, x in found.items() if x != _SETTINGS[n].default}
    return with_settings(op.signal(name)(), unusual)


def _signal(name: str, training: TrainingConfig, compute: ComputeConfig) -> Signal:
    def fit(data: Observed, scale: float, epochs: int, seed: int, **settings: Any) -> Arrays:
        if name == "encoder" and not isinstance(training.encoder, Encoder):
            raise UnfitError("`encoder` is your own encoder. Give it with --encoder=FILE.py:NAME.")
        given = {each: value for each, value in settings.items() if value is not None}
        encoder = training.encoder if name == "encoder" else name
        config = dataclasses.replace(training, encoder=encoder, recipe="fast", **given)
        setup = set_up(data, config, compute, language.covering([metric := scaled(DOT, scale)]))
        job = Job(setup.candidate(metric), seed, epochs, keep=frozenset({"model"}))
        checked = limit_eval_users(dataclasses.replace(data, held_out=data.train), 1)
        (trial,) = fit_all(make_fit(setup, checked, 1), [job])
        if trial.model is None:
            raise UnfitError(f"The training of {name} diverged. A lower rate may help.")
        return _with_fold_in(data, np.asarray(trial.model.users), np.asarray(trial.model.items))

    return Signal(
        name,
        fit,
        embed=linear.folded_in,
        settings=_SETTINGS,
        unsuited=needs_history,
        cost=_cost,
    )


def _with_fold_in(data: Observed, users: Any, items: Any) -> Arrays:
    """What has no pair has not been trained, and gets no vector."""
    users, items = (
        x * (data.train.sum(axis=axis) > 0)[:, None] for x, axis in ((users, 1), (items, 0))
    )
    return {"users": users, "items": items, "fold_in": linear.fold_in(data.train, users, items)}


def _cost(size: Size, dimensions: int, epochs: int, **_: Any) -> Cost:
    rows = size.users + size.items
    return Cost(
        600 * epochs * dimensions * size.pairs, dimensions * size.items, 60 * dimensions * rows
    )
