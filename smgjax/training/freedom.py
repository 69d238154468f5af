"""Which of a candidate's settings a search or a tuning may change."""

import dataclasses
from typing import Literal, NamedTuple

from smgjax.metrics.scaling import scaled
from smgjax.metrics.tree import Tree
from smgjax.models.losses import LOSSES
from smgjax.training.config import TrainingConfig
from smgjax.training.jobs import Candidate
from smgjax.training.setup import Setup

Axis = Literal["scale", "l2", "rate"]

STEPS: dict[Axis, float] = {"scale": 2.0, "l2": 3.0, "rate": 2.0}
"""The factor between neighbouring values."""


class Freedom(NamedTuple):
    losses: tuple[str, ...]
    axes: tuple[Axis, ...]


def freedom(config: TrainingConfig, setup: Setup) -> Freedom:
    """Whatever the user has set stays as it was set."""
    losses = tuple(LOSSES) if config.loss is None else (setup.loss.name,)
    return Freedom(losses, tuple(axis for axis in STEPS if getattr(config, axis, None) is None))


def moved(candidate: Candidate, axis: Axis, steps: float) -> Candidate:
    """The candidate that many steps along an axis, rounded to two digits."""
    factor = STEPS[axis] ** steps
    if axis == "scale":
        assert isinstance(candidate.metric, Tree)
        return dataclasses.replace(candidate, metric=scaled(candidate.metric, factor))
    value = float(f"{getattr(candidate, axis) * factor:.2g}")
    if axis == "l2":
        return dataclasses.replace(candidate, l2=value)
    return dataclasses.replace(candidate, rate=value)
